name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Give the launch buttons this repository's address, unless they have one
        if: ${{ !github.event.repository.private }} # Binder builds only public ones
        run: |
          sed -i "s|^  url: \"\"|  url: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY|" _config.yml
      - run: make book
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html

  deploy:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
