# Files are named from book/.
format: jb-book
root: welcome
parts:
  - caption: Surrogates of a CPU simulator
    chapters:
      - file: first-surrogate
      - file: llvm-mca
      - file: compilation
      - file: adaptation
      - file: your-cpu
      - file: simulator
      - file: optimization
  - caption: Surrogates of any program
    chapters:
      - file: three-problems
      - file: design-questions
      - file: your-program
      - file: when-not
      - file: knowing
  - caption: Surrogates at work
    chapters:
      - file: field
      - file: circuit
      - file: camera
      - file: queue
  - caption: Compiling C to weights
    chapters:
      - file: mining
      - file: compnet
      - file: training-time
      - file: colours
      - file: good-enough
  - caption: A cost model for a compiler
    chapters:
      - file: tensor-kernels
      - file: cost-model
      - file: autotuning
  - caption: Results
    chapters:
      - file: what-held
      - file: scorecard
      - file: exhibits
      - file: rerunning
      - file: speed
      - file: peers
      - file: trust
  - caption: Reference
    chapters:
      - file: installation
      - file: teaching
      - file: syllabus
      - file: commands
      - file: specs
      - file: api
      - file: messages
      - file: formats
      - file: datasets
      - file: authoring
      - file: glossary
      - file: bibliography
