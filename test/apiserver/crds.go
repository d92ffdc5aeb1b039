package apiserver

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/tailmoor/tailmoor/test/checkout"
)

// CRDs reads the definitions of those kinds from deploy/crds. Nil means all of them.
func CRDs(kinds []string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	dir, err := checkout.Path("deploy/crds")
	if err != nil {
		return nil, err
	}
	all := envtest.CRDInstallOptions{Paths: []string{dir}, ErrorIfPathMissing: true}
	if err := envtest.ReadCRDFiles(&all); err != nil {
		return nil, fmt.Errorf("read deploy/crds: %w", err)
	}
	if kinds == nil {
		return all.CRDs, nil
	}
	var chosen []*apiextensionsv1.CustomResourceDefinition
	for _, kind := range kinds {
		i := slices.IndexFunc(all.CRDs, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
			return crd.Spec.Names.Kind == kind
		})
		if i < 0 {
			return nil, fmt.Errorf("deploy/crds has no CRD of the kind %q", kind)
		}
		chosen = append(chosen, all.CRDs[i])
	}
	return chosen, nil
}

// InstallCRDs adds or replaces definitions, ours or others', and returns once they are served.
func (s *Server) InstallCRDs(crds ...*apiextensionsv1.CustomResourceDefinition) error {
	_, err := envtest.InstallCRDs(s.Config(), envtest.CRDInstallOptions{
		CRDs:    crds,
		Scheme:  s.env.Scheme,
		MaxTime: patience,
	})
	return err
}

// InstallGatewayAPI adds the standard CRDs of the version that go.mod names.
func (s *Server) InstallGatewayAPI() error {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	if err != nil {
		return fmt.Errorf("find Gateway API's module: %w", err)
	}
	dir := filepath.Join(strings.TrimSpace(string(module)), "config", "crd", "standard")
	all := envtest.CRDInstallOptions{Paths: []string{dir}, ErrorIfPathMissing: true}
	if err := envtest.ReadCRDFiles(&all); err != nil {
		return fmt.Errorf("read Gateway API's CRDs: %w", err)
	}
	return s.InstallCRDs(all.CRDs...)
}
