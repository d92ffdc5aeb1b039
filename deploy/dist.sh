#!/bin/sh
# Packs a release into OUT/dist. `make dist` runs it in the checkout, once it has built the binaries
# in OUT/OS-ARCH, the kubectl plugin in OUT/plugin/OS-ARCH and the image OUT/dist-image.tar.
#
#   dist.sh OUT REPOSITORY VERSION OS/ARCH...
set -eu
export LC_ALL=C
umask 022

die() {
	echo "dist: $*" >&2
	exit 1
}

[ $# -ge 4 ] || die "usage: dist.sh OUT REPOSITORY VERSION OS/ARCH..."
out=$1 repository=$2 version=$3
shift 3
tar=$(command -v gtar || command -v tar)
"$tar" --version | grep -q 'GNU tar' || die "it takes GNU tar to make the same archive twice (macOS: brew install gnu-tar)"

scratch=$(mktemp -d "$out/dist.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM
dist=$scratch/dist
mkdir "$dist"

# pack FOLDER ARCHIVE leaves out what differs between two builds: order, times and owners.
pack() {
	"$tar" --create --file "$scratch/plain.tar" --directory "$scratch" --sort=name --mtime=@946684800 \
		--owner=0 --group=0 --numeric-owner --mode=u+rw,go=rX "$1"
	gzip -n <"$scratch/plain.tar" >"$dist/$2"
}

# notices OS ARCH prints the licences of Go and of every module that is linked in.
notices() {
	modules=$(GOOS=$1 GOARCH=$2 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/...)
	printf '%s\n' "$(go env GOVERSION) $(go env GOROOT)" "$modules" | sort -u | while read -r module folder; do
		find "$folder/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | sort |
			while read -r file; do
				printf '\n=== %s: %s ===\n\n' "$module" "${file##*/}"
				cat "$file"
			done
	done
}

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=tailmoor_${version}_${os}_$arch
	mkdir "$scratch/$name"
	cp "$out/$os-$arch/agent" "$out/$os-$arch/controller" "$out/plugin/$os-$arch/kubectl-tailmoor" \
		LICENSE "$scratch/$name"
	ln "$scratch/$name/kubectl-tailmoor" "$scratch/$name/kubectl_complete-tailmoor"
	notices "$os" "$arch" >"$scratch/$name/THIRD-PARTY-LICENSES"
	pack "$name" "$name.tar.gz"
done
mv "$out/dist-image.tar" "$dist/tailmoor_${version}_image.tar"

# A chart's version has to be a semantic one, which a bare commit is not.
chart_version=${version#v}
echo "$chart_version" | grep -Eq '^[0-9]+\.[0-9]+\.[0-9]+(-|$)' || chart_version=0.0.0-dev-$(echo "$version" | tr ._ --)
chart=tailmoor-$chart_version.tgz
cp -R deploy/chart "$scratch/tailmoor"
cp LICENSE "$scratch/tailmoor"
sed -e "s|^version: .*|version: $chart_version|" -e "s|^appVersion: .*|appVersion: \"$version\"|" \
	deploy/chart/Chart.yaml >"$scratch/tailmoor/Chart.yaml"
sed "s|^  repository: localhost/tailmoor\$|  repository: $repository|" deploy/chart/values.yaml >"$scratch/tailmoor/values.yaml"
pack tailmoor "$chart"

{
	echo "# Tailmoor $version: kubectl apply --server-side -f install.yaml"
	cat deploy/kustomize/namespace.yaml
	helm template tailmoor "$dist/$chart" --namespace tailnet-system --kube-version 1.34.0
} >"$dist/install.yaml"
grep -qF "image: \"$repository:$version\"" "$dist/install.yaml" || die "the chart does not name the image $repository:$version"

(cd "$dist" && if command -v sha256sum >/dev/null; then sha256sum -- *; else shasum -a 256 -- *; fi) >"$scratch/checksums.txt"
mv "$scratch/checksums.txt" "$dist"
rm -rf "$out/dist"
mv "$dist" "$out/dist"
cat "$out/dist/checksums.txt"
