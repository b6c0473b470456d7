name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version-file: .python-version}
      - name: Build the wheel, the chart and the image
        run: make dist image
      - name: Check that the tag is the version of the wheel and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          ls "dist/kubereduce-$version-py3-none-any.whl" "dist/kubereduce-$version.tgz"
      - name: Save the image
        run: |
          version=${GITHUB_REF_NAME#v}
          docker tag kubereduce:dev "kubereduce:$version"
          docker save --output "dist/kubereduce-$version-image.tar" "kubereduce:$version"
          gzip dist/*-image.tar
      - name: Draft a release that holds them
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
