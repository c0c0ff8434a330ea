title: Programming with Surrogates
author: the surrogatelib authors
copyright: "2026"
execute:
  execute_notebooks: "off" # papermill has run them
bibtex_bibfiles:
  - references.bib
html:
  home_page_in_navbar: true
sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx_exercise
    - sphinx-mathjax-offline
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_reference_style: author_year
    napoleon_use_ivar: true
    html_theme_options:
      navbar_persistent: [] # the theme would show a second search bar
      use_download_button: false # it would serve notebooks with raw MyST markup
      logo:
        text: Programming with Surrogates
