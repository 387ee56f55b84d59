name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [setup.py, pyproject.toml, MANIFEST.in, tools/smoke.py, .github/workflows/wheels.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/lsqcore-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-source
          path: dist/*.tar.gz

  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, platform: manylinux_x86_64 }
          - { os: ubuntu-latest, platform: musllinux_x86_64 }
          - { os: ubuntu-24.04-arm, platform: manylinux_aarch64 }
          - { os: ubuntu-24.04-arm, platform: musllinux_aarch64 }
          - { os: macos-latest, platform: macosx_arm64 }
          - { os: macos-15-intel, platform: macosx_x86_64 }
          - { os: windows-latest, platform: win_amd64 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      # Building from the source archive proves that it is complete.
      - uses: actions/download-artifact@v8
        with:
          name: dist-source
      - run: tar -xzf lsqcore-*.tar.gz --strip-components 1
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: python -m pip install 'cibuildwheel~=4.4'
      - run: python -m cibuildwheel --output-dir wheelhouse
        env:
          CIBW_BUILD: cp*-${{ matrix.platform }}
      - name: Check that each wheel is under 5 MB
        run: for wheel in wheelhouse/*.whl; do test "$(wc -c < "$wheel")" -lt 5000000; done
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.platform }}
          path: wheelhouse/*.whl

  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
