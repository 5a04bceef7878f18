# In a checkout: conda env create -f environment.yml && conda activate gpuid
# For an NVIDIA GPU, then also: pip install ".[cuda12]" or ".[cuda13]" (`gpuid info` says which).
name: gpuid
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - .[all]
