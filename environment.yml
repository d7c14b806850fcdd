# conda env create -f environment.yml && conda activate cosmocore && make reproduce VENV=$CONDA_PREFIX
name: cosmocore
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - openjdk=17 # for Apache Spark; Sail needs no Java
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[bench,dev,ray,spark]
