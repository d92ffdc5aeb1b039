name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test]
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: '1.26', check-latest: true}
      - uses: mamba-org/setup-micromamba@v3
      - run: make ${{ matrix.target }}

  node:
    strategy:
      fail-fast: false
      matrix:
        # The long ones run for a release.
        target: ${{ fromJSON(github.ref_type == 'tag' && '["e2e", "e2e-release", "soak", "scale"]' || '["e2e"]') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        # The upgrade test builds an earlier commit.
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-go@v6
        # Root builds here, and has caches of its own.
        with: {go-version: '1.26', check-latest: true, cache: false}
      - uses: mamba-org/setup-micromamba@v3
      - name: Prepare the runner for a kubelet
        run: |
          sudo modprobe br_netfilter
          # The kubelet wants hugetlb and cpuset in its cgroup, and systemd need not have passed them down.
          sed -E 's/[a-z_]+/+&/g' /sys/fs/cgroup/cgroup.controllers | sudo tee /sys/fs/cgroup/cgroup.subtree_control
          # Ubuntu's runc conflicts with Docker's containerd.io, so its containerd has to come with it.
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends containerd runc
      - name: Install the Debian packages, and make ${{ matrix.target }}
        run: sudo env PATH="$PATH" .ci/run ${{ matrix.target }}

  release:
    if: github.ref_type == 'tag'
    needs: [check, node]
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: '1.26', check-latest: true, cache: false}
      - uses: mamba-org/setup-micromamba@v3
      - run: echo "REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - run: make dist
      - name: Push the image, and draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          make push IMAGE="$REPOSITORY:$VERSION"
          gh release create "$VERSION" --draft --verify-tag --generate-notes build/dist/*
