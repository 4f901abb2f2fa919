# Copy this to .github/workflows/cuda.yml, in a repository that has a harness.toml.
#
# Set CUDA_EVIDENCE_SOURCE below. A maintainer approves a regression or a loosened rule with the label `cuda-approved`.
#
# Repository variables (Settings > Secrets and variables > Actions > Variables):
#   CUDA_GPU_RUNNER        optional: the label of a runner that has a GPU; without it the GPU job is left out
#   CUDA_GPU_TARGET        required with it: the target that this GPU is, such as t4, so that a missing GPU fails the job
name: CUDA

on:
  push:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  workflow_dispatch:

permissions:
  contents: read

env:
  # Where pip gets cuda-evidence, as git+URL@COMMIT or the path of a clone. A fork's pull request gets no `vars`.
  CUDA_EVIDENCE_SOURCE: ""

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the base may pin earlier commits of the submodules
          submodules: recursive
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install cuda-evidence
        id: install
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${CUDA_EVIDENCE_SOURCE:?set it at the top of this workflow}"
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
        env:
          # Only the run that the label starts is approved, so a later push needs the label to be set again.
          APPROVED: ${{ github.event.action == 'labeled' && github.event.label.name == 'cuda-approved' && 'yes' || '' }}
        # A pull request is checked out as a merge, whose first parent is its base.
        run: |
          cuda-evidence verify --against HEAD^ ${APPROVED:+--approved} --build-only --runner host \
            --markdown "$GITHUB_STEP_SUMMARY"
      - name: Check the evidence and the pages
        if: ${{ !cancelled() && hashFiles('evidence/**') != '' }}
        run: |
          cuda-evidence verify --build-only --strict --runner host
          cuda-evidence docs --check --strict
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
        with:
          submodules: recursive
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install cuda-evidence
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${CUDA_EVIDENCE_SOURCE:?set it at the top of this workflow}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Run on the GPU
        env:
          TARGET: ${{ vars.CUDA_GPU_TARGET }}
        # Only `verify` holds the results against evidence/; until there is some, `release` finds failures.
        run: |
          if [ -d evidence ]; then check=verify; else check=release; fi
          cuda-evidence "$check" --target "${TARGET:?set the repository variable CUDA_GPU_TARGET}" --json gpu.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu
          path: gpu.json
