package doctor

import (
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor/diagnosis"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
)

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
	cluster, err := kube.NewClient(config)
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
