# Copy this to .github/workflows/cuda.yml, in a repository that has a harness.toml.
#
# Repository variables (Settings > Secrets and variables > Actions > Variables):
#   CUDA_EVIDENCE_SOURCE   required: where pip gets cuda-evidence, as git+URL@COMMIT or the path of a clone
#   CUDA_GPU_RUNNER        optional: the label of a runner that has a GPU; without it the GPU job is left out
#   CUDA_GPU_TARGET        required with it: the target that this GPU is, such as t4, so that a missing GPU fails the job
name: CUDA

on:
  push:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  CUDA_EVIDENCE_SOURCE: ${{ vars.CUDA_EVIDENCE_SOURCE }}

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # a pull request is checked out as a merge, whose first parent is its base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install cuda-evidence
        id: install
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${CUDA_EVIDENCE_SOURCE:?set this repository variable}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          # The toolkits' locks come with cuda-evidence, so its source is part of the cache's key.
          echo "digest=$(echo "$CUDA_EVIDENCE_SOURCE" | sha256sum | cut -c1-16)" >> "$GITHUB_OUTPUT"
      - name: Restore the toolkits
        id: toolkits
        uses: actions/cache/restore@v4
        with:
          path: ~/.cache/cuda-evidence/toolkits
          key: cuda-toolkits-${{ steps.install.outputs.digest }}-${{ hashFiles('harness.toml', '**/case.toml') }}
          restore-keys: cuda-toolkits-${{ steps.install.outputs.digest }}-
      - name: Build with every toolkit
        shell: bash # with pipefail, so that tee cannot hide a failure
        run: cuda-evidence release --build-only --runner host --json release.json | tee release.txt
      - name: Fail on what the pull request made worse
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: cuda-evidence verify --against HEAD^ --build-only --runner host --markdown "$GITHUB_STEP_SUMMARY"
      - name: Check the evidence and the pages
        if: ${{ !cancelled() && hashFiles('evidence/**') != '' }}
        run: |
          cuda-evidence verify --build-only --runner host
          cuda-evidence docs --check
      # Saved by a step of its own, because a red release check must not cost the next run its toolkits.
      - name: Save the toolkits
        if: ${{ !cancelled() && steps.toolkits.outcome == 'success' && steps.toolkits.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v4
        with:
          path: ~/.cache/cuda-evidence/toolkits
          key: ${{ steps.toolkits.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: release
          path: release.*

  gpu:
    # A pull request from a fork never runs on your own machine.
    if: ${{ vars.CUDA_GPU_RUNNER != '' && github.event_name != 'pull_request' }}
    needs: build
    runs-on: ${{ vars.CUDA_GPU_RUNNER }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install cuda-evidence
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${CUDA_EVIDENCE_SOURCE:?set this repository variable}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Run on the GPU
        env:
          TARGET: ${{ vars.CUDA_GPU_TARGET }}
        # Once evidence/ is committed, `verify` in place of `release` also demands a baseline for every cell.
        run: cuda-evidence release --target "${TARGET:?set the repository variable CUDA_GPU_TARGET}" --json gpu.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu
          path: gpu.json
