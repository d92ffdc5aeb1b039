package kube

import (
	"cmp"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gwv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// requestTimeout bounds each request of a command, unless the user's configuration does.
const requestTimeout = time.Minute

// NewScheme knows the built-in kinds, ours, and those of Gateway API.
func NewScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), gwv1.Install(scheme))
}

// NewClient returns a client for a command. It has no cache.
func NewClient(config *rest.Config) (client.Client, error) {
	scheme, err := NewScheme()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, requestTimeout)
	config.QPS = cmp.Or(config.QPS, -1)
	return client.New(config, client.Options{Scheme: scheme})
}
