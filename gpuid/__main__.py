"""``python -m gpuid`` is the ``gpuid`` command."""

from gpuid.cli import main

raise SystemExit(main())
