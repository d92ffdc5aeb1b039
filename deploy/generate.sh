#!/bin/sh
# Derives the chart's CRDs from crds/, and the kustomization's objects from the chart.
# `make generate` runs it.
set -eu
cd "$(dirname "$0")"

rm -rf chart/files
mkdir -p chart/files
cp crds/tsunaro.io_*.yaml chart/files/

objects=$(helm template tailmoor chart --namespace tailnet-system --kube-version 1.34.0 --set crds.install=false)
{
	echo '# Generated from deploy/chart by `make generate`. Do not edit.'
	# Versions of Helm differ in their blank lines.
	printf '%s\n' "$objects" | sed -e '/^ *$/d' -e '/^ *#/d'
} >kustomize/controller.yaml
