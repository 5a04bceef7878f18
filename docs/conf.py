"""The documentation site: ``sphinx-build -W docs build/site``."""

import inspect
from dataclasses import is_dataclass

from sphinx.util.nodes import make_refnode

import gpuid

project = "gpuid"
release = gpuid.__version__
html_title = f"gpuid {release}"
html_theme = "furo"
html_show_copyright = False
html_copy_source = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4  # as on GitHub, so that one link serves the site and the plain files
smartquotes_action = "D"  # dashes only: quoted words are often values to type
default_role = "py:obj"
toc_object_entries_show_parents = "hide"

autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
# These keep an entry with several names, such as "d, d_interval", in one piece.
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

INTERNAL = {"all_outputs", "applies_to", "checked", "kind_for", "kinds", "sections"}
INTERNAL |= {"applied_to", "as_sampled", "in_time_if", "of_kept_rows", "search_with"}


def skip_member(app, what, name, member, skip, options):
    """List methods and properties. The class's docstring has the fields."""
    is_field = not (inspect.isroutine(member) or isinstance(member, property))
    return skip or is_field or name in INTERNAL or name.startswith("set_")


def drop_fields(app, what, name, thing, options, signature, returns):
    """Nobody builds a result by hand, so its constructor would only be clutter."""
    if is_dataclass(thing) and not name.endswith("Study"):
        return "", None


def link_by_short_name(app, env, node, text):
    """Let a docstring say `knn` for gpuid.knn, in whichever module it is."""
    if node.get("refdomain") == "py" and node["reftype"] == "obj":
        objects = env.get_domain("py").objects
        if names := [name for name in objects if name.endswith(f".{node['reftarget']}")]:
            target = objects[min(names, key=len)]
            return make_refnode(app.builder, node["refdoc"], target.docname, target.node_id, text)


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-signature", drop_fields)
    app.connect("missing-reference", link_by_short_name)
