package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor/diagnosis"
)

// requestTimeout bounds each request, unless the caller's configuration does.
const requestTimeout = time.Minute

// Options say what to look at.
type Options struct {
	// Tailnet and Namespace narrow the report, unless they are empty.
	Tailnet, Namespace string
	// HomeNamespace is read if the user may not list the ingresses of all namespaces.
	HomeNamespace string
	JSON          bool
}

// Run writes a report to w, and returns whether something is broken. After an error in reading,
// nothing has been written.
func Run(ctx context.Context, config *rest.Config, w io.Writer, options Options) (broken bool, err error) {
	scheme := runtime.NewScheme()
	err = errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), gwv1.Install(scheme))
	if err != nil {
		return false, err
	}
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	config.QPS = cmp.Or(config.QPS, -1)
	cluster, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return false, err
	}
	s, err := read(ctx, cluster, options)
	if err != nil {
		return false, err
	}
	r := diagnosis.Diagnose(s, options.Tailnet, time.Now())
	if options.Tailnet != "" && len(r.Tailnets) == 0 {
		return false, fmt.Errorf("there is no Tailnet %q to be seen, and no object that refers to one", options.Tailnet)
	}
	if options.JSON {
		return r.Broken > 0, diagnosis.WriteJSON(w, r)
	}
	return r.Broken > 0, diagnosis.WriteText(w, r)
}
