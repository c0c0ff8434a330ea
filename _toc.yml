# Files are named from book/.
format: jb-book
root: welcome
parts:
  - caption: Chapters
    chapters:
      - file: first-surrogate
      - file: llvm-mca
      - file: compilation
      - file: adaptation
      - file: your-cpu
      - file: simulator
      - file: optimization
  - caption: Results
    chapters:
      - file: scorecard
      - file: speed
  - caption: Reference
    chapters:
      - file: installation
      - file: commands
      - file: api
      - file: formats
      - file: datasets
      - file: authoring
      - file: bibliography
