// Package ingress_test runs the controller's ingress reconciler on a real API server.
package ingress_test

import (
	"testing"

	"github.com/tailmoor/tailmoor/test/controller/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m, fixture.Options{}) }
