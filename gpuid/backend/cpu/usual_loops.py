"""The segmentation's loops and their types, the longest to compile first.

``python -m tests.usual_loops`` writes this file.
"""

USUAL: dict[str, list[tuple[object, ...]]] = {
    "gpuid.backend.cpu.sweeps._sweep": [
        (
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            (
                "gpuid.backend.sampler_arrays.Points",
                "int32[1C]",
                "int32[1C]",
                "uint32[1C]",
                "uint32[1C]",
            ),
            (
                "gpuid.backend.sampler_arrays.Group",
                "uint8[2C]",
                "uint8[3C]",
                "int64[3C]",
                "float64[3C]",
                "float64[4C]",
                "uint64[1C]",
                "int64[1C]",
                "float64[1C]",
            ),
            (
                "gpuid.backend.sampler_arrays.Field",
                "float32[2C]",
                "float32[2C]",
                "float32[1C]",
                "uint32[2C]",
            ),
            (
                "gpuid.backend.cpu.sweeps._Team",
                "int64[1C]",
                "uint32[1C]",
                "uint32[1C]",
                "int64[4C]",
                "int64[2C]",
                "int64[1C]",
                "int64[1C]",
            ),
            "int64",
            (
                "gpuid.backend.cpu.labels.Scratch",
                "uint8[1C]",
                "int32[2C]",
                "float32[2C]",
                "int32[1C]",
            ),
            "uint64[1C]",
        )
    ],
    "gpuid.backend.cpu.sweeps._tally": [
        (
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            (
                "gpuid.backend.sampler_arrays.Points",
                "int32[1C]",
                "int32[1C]",
                "uint32[1C]",
                "uint32[1C]",
            ),
            "uint8[2C]",
            "int64",
            "int64",
            "int64[3C]",
        )
    ],
    "gpuid.backend.cpu.edges._renumber": [
        (
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            "int64[1C]",
            "int32[1C]",
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            "int64",
            "int64",
        )
    ],
    "gpuid.backend.cpu.starts._tally_bins": [
        (
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            "int32[1C]",
            "int32[2C]",
            "int32[1C]",
            "int64",
            "int32[1C]",
            "int64[2C]",
            "int64[2C]",
        )
    ],
    "gpuid.backend.cpu.edges._scale": [
        (
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            "float32[1C]",
            "uint8[1C]",
            "int64",
            "int64",
        )
    ],
    "gpuid.backend.cpu.graph._diffuse": [
        (
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            "int32[2C]",
            "int32[2C]",
            "int64",
            "int64",
        )
    ],
    "gpuid.backend.cpu.edges._enter_links": [
        (
            "int32[2C]",
            "uint8[2C]",
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            "int64[1C]",
        )
    ],
    "gpuid.backend.cpu.graph._colour_in_order": [
        (
            ("gpuid.backend.sampler_arrays.Edges", "int64[1C]", "int32[1C]", "uint8[1C]"),
            "int64[1C]",
            "int32[1C]",
            "int32[1C]",
        )
    ],
    "gpuid.backend.cpu.graph._spread_bits": [
        ("int32[2C]", "uint32[1C]", "uint32[1C]", "int64", "int64")
    ],
    "gpuid.backend.cpu.graph._join_components": [("int32[2C]", "uint8[1C]", "int64", "int32[1C]")],
    "gpuid.backend.cpu.edges._weigh_links": [("int32[2C]", "uint8[2C]", "int64", "int64")],
    "gpuid.backend.cpu.edges._count_links": [("int32[2C]", "uint8[2C]", "int64[1C]")],
}
