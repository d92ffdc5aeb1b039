// Mkimage packs static Linux binaries into a container image, without a container engine.
//
//	mkimage -name NAME [-o FILE] [-push] ARCH=FOLDER...
//
// The files of each folder go into the root of that architecture's image, beside the public CA
// roots and a user with the id 65532, as whom the image runs. The same input gives the same bytes.
// The archive is both an OCI layout and what `docker save` writes, so containerd, Docker and kind
// all load it.
package main
