package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const header = "# Code generated from controller/api/v1alpha1 by \"make generate\". DO NOT EDIT.\n---\n"

// definition is a CRD without the status that only an API server fills in.
type definition struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta                            `json:"metadata"`
	Spec            apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "crdgen:", err)
		os.Exit(1)
	}
}

func run(folders []string) error {
	if len(folders) < 2 {
		return errors.New("usage: crdgen FROM TO [TO]")
	}
	files, err := os.ReadDir(folders[0])
	if err != nil {
		return err
	}
	for _, file := range files {
		text, err := finish(filepath.Join(folders[0], file.Name()))
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
		for _, to := range folders[1:] {
			if err := os.WriteFile(filepath.Join(to, file.Name()), text, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func finish(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var crd definition
	if err := yaml.UnmarshalStrict(text, &crd); err != nil {
		return nil, err
	}
	for _, version := range crd.Spec.Versions {
		root := version.Schema.OpenAPIV3Schema
		declareName(root)
		tighten("", root)
		explainTimes(root.Properties["spec"].Properties)
	}
	text, err = yaml.Marshal(crd)
	return append([]byte(header), text...), err
}
