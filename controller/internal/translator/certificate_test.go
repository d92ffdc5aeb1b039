package translator_test

import (
	"strings"
	"testing"
)

func TestAnIssuerThatCannotBeUsedKeepsTheBuiltInCAAway(t *testing.T) {
	t.Parallel()
	withoutIssuer := strings.Replace(tailnet("corp"), "{tls: {issuerRef: {name: default}}}", "{}", 1)
	for annotations, signed := range map[string]bool{
		"":                                   true,
		`cert-manager.io/issuer: ""`:         false,
		`cert-manager.io/cluster-issuer: ""`: false,
		"cert-manager.io/cluster-issuer: pca, cert-manager.io/issuer-group: pca.example": false,
	} {
		site := named("site", staff+", "+annotations, whole(web))
		_, planned := planOf(read(t, withoutIssuer, ourClass, backends, site))
		if len(planned) != 1 {
			t.Fatalf("with %q, there are %d nodes", annotations, len(planned))
		}
		for _, in := range planned {
			if in.UsesCA() != signed {
				t.Errorf("with %q, the built-in CA signs: %t", annotations, in.UsesCA())
			}
		}
	}
}
