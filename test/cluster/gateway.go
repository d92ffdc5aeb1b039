//go:build e2e

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

const (
	gatewayModule = "sigs.k8s.io/gateway-api"

	// channelVariable chooses Gateway API's CRDs: standard, which is the default, or experimental.
	channelVariable = "GATEWAY_API_CHANNEL"
)

func (r run) goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = r.checkout
	return output(cmd)
}

func (r run) moduleFolder(module string) (string, error) {
	folder, err := r.goCommand("list", "-m", "-f", "{{.Dir}}", module)
	return strings.TrimSpace(folder), err
}

// installGatewayAPI comes before the chart, because the controller restarts when the CRDs appear.
func (r run) installGatewayAPI() error {
	module, err := r.moduleFolder(gatewayModule)
	if err != nil {
		return err
	}
	channel := cmp.Or(os.Getenv(channelVariable), "standard")
	files, err := filepath.Glob(filepath.Join(module, "config", "crd", channel, "gateway.*.yaml"))
	if err != nil || len(files) == 0 {
		return fmt.Errorf("%s has no CRDs of the channel %q: set %s to standard or experimental",
			gatewayModule, channel, channelVariable)
	}
	if _, err := r.kubectl("", "create", "--filename", strings.Join(files, ",")); err != nil {
		return err
	}
	_, err = r.kubectl("", "wait", "--for=condition=Established", "--timeout", Patience.String(), "crds", "--all")
	return err
}

// GatewayClass makes a class that has the Tailnet's name and admits group:staff. When the test ends, it
// goes with all of its Gateways. It does not wait for the controller to act on it.
func (c *Cluster) GatewayClass(t testing.TB, tn *Tailnet) {
	t.Helper()
	class := &gatewayv1.GatewayClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        tn.Name,
			Annotations: map[string]string{"tsunaro.io/allow-from": "group:staff"},
		},
		Spec: gatewayv1.GatewayClassSpec{
			ControllerName: "tsunaro.io/gateway",
			ParametersRef: &gatewayv1.ParametersReference{
				Group: gatewayv1.Group(v1alpha1.GroupVersion.Group),
				Kind:  "Tailnet",
				Name:  tn.Name,
			},
		},
	}
	check(t, c.Client.Create(t.Context(), class))
	// This comes before the Tailnet's cleanup, whose ingresses would otherwise be made again.
	c.cleanup(t, func(ctx context.Context) error {
		var gateways gatewayv1.GatewayList
		if err := c.Client.List(ctx, &gateways); err != nil {
			return err
		}
		for _, gateway := range gateways.Items {
			if string(gateway.Spec.GatewayClassName) != class.Name {
				continue
			}
			if err := c.Client.Delete(ctx, &gateway); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return c.Client.Delete(ctx, class)
	})
}
