title: Programming with Surrogates
author: the surrogatelib authors
copyright: "2026"
# With the address of a public repository here, each chapter has a button that launches it on Binder.
repository:
  url: ""
  branch: main
execute:
  execute_notebooks: "off" # papermill has run them
bibtex_bibfiles:
  - references.bib
html:
  home_page_in_navbar: true
sphinx:
  config:
    # Named in full to leave out sphinx_thebe, whose script fails on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_exercise
      - sphinx_external_toc
      - sphinx-mathjax-offline
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      - surrogatebook.site.api_links
      - surrogatebook.site.argument_dashes
      - surrogatebook.site.download_button
      - surrogatebook.site.glossary_links
      - surrogatebook.site.launch_button
      - surrogatebook.site.search_numbers
      - surrogatebook.site.search_passages
    autodoc_member_order: bysource
    autodoc_typehints: description
    autodoc_typehints_description_target: documented_params # and always the return type
    toc_object_entries_show_parents: hide
    python_use_unqualified_type_names: true
    # The build needs no network, so other libraries' types get no link. Each of ours must have one.
    nitpick_ignore_regex:
      - ["py:.*", '(collections|contextlib|matplotlib|np|numpy|os|pandas|pathlib|pd|subprocess|torch|typing)\..*']
      - ["py:class", 'surrogatelib\.core\.running\.threads\.(Item|Result)'] # type variables
    bibtex_reference_style: author_year
    exercise_style: solution_follow_exercise # else a solution's title is a link, and a tap follows it
    # A term's first use on a page links to the glossary. These terms have other senses too, and
    # link only on the pages given.
    glossary_pages:
      Bottleneck: &on_cpus [llvm-mca, compilation, adaptation, your-cpu, simulator, optimization]
      Cycle: *on_cpus
      Instruction: *on_cpus
      Port: *on_cpus
      Register: *on_cpus
      Throughput: *on_cpus
      Fusion: &on_tensors [tensor-kernels, cost-model, autotuning]
      Kernel: *on_tensors
      Layout: *on_tensors
      Tensor: *on_tensors
      Tile: *on_tensors
      Candidate: [first-surrogate, compilation, three-problems, your-program, knowing, peers, trust, commands, specs]
      Drift: [adaptation, three-problems, datasets]
      Guard: [welcome, compilation, when-not, knowing, specs, messages, formats]
      Cache: []
      Claim: []
      Gain: []
      Label: []
      Profile: []
      Start: []
      Vector: []
    smartquotes_action: q # two hyphens may begin a flag
    default_role: literal
    napoleon_custom_sections: [[Fields, params_style]]
    html_copy_source: false
    html_context:
      default_mode: auto # without it, the theme logs an error on every page
    html_theme_options:
      navbar_persistent: [] # the theme would show a second search bar
      use_download_button: false # it would serve raw MyST; surrogatebook adds ours
      logo:
        text: Programming with Surrogates
