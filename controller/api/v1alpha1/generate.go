package v1alpha1

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=. output:crd:dir=../../../build/raw-crds
//go:generate go run ../internal/crdgen ../../../build/raw-crds ../../../deploy/crds ../../internal/manifest/admission/crds
