//go:build e2e

package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const (
	// Zone holds the names of every Tailnet's ingresses.
	Zone = "corp.example"
	// Member is a user in group:staff.
	Member = "member@"
	// Outsider is a user in no group.
	Outsider = "outsider@"
	// BasePolicy declares group:staff, group:admins and tag:fabric, and lets nobody connect.
	BasePolicy = `{
  "groups": {"group:admins": ["admin@"], "group:staff": ["member@"]},
  "tagOwners": {"tag:fabric": ["group:admins"]},
  "grants": []
}`
)

// TailnetOptions changes what [Cluster.Tailnet] makes.
type TailnetOptions struct {
	// Headscale is passed on, with the node's address. Its first policy is the base, unless it has one.
	Headscale tailnet.Options
	// BasePolicy takes the place of [BasePolicy].
	BasePolicy string
	// Edit changes the spec before the object is created.
	Edit func(*v1alpha1.TailnetSpec)
	// OwnRelease leaves the chart alone: the test has installed a release itself.
	OwnRelease bool
}

// Tailnet is a Headscale and the object that stands for it.
type Tailnet struct {
	*tailnet.Tailnet
	// Name is the object's. In the controller's namespace are the Secret <Name>-api and the
	// ConfigMaps <Name>-ca, <Name>-policy and <Name>-hosts.
	Name string
	// Applies means that its policy was in Apply at first.
	Applies bool
}

// Tailnet installs the chart, starts a Headscale with a private CA, and creates a Tailnet for it whose
// policy is in Apply. It does not wait for the controller to act on it.
func (c *Cluster) Tailnet(t testing.TB, options TailnetOptions) *Tailnet {
	t.Helper()
	if !options.OwnRelease {
		c.Install(t)
	}
	base := cmp.Or(options.BasePolicy, BasePolicy)
	options.Headscale.Addr = netip.MustParseAddr(NodeAddress)
	options.Headscale.Policy = cmp.Or(options.Headscale.Policy, base)
	tn := &Tailnet{Tailnet: tailnet.New(t, options.Headscale), Name: fmt.Sprintf("net%d", c.node.serial.Add(1))}

	c.put(t, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: ControllerNamespace, Name: tn.Name + "-api"},
		StringData: map[string]string{"apiKey": tn.APIKey},
	})
	c.ConfigMap(t, ControllerNamespace, tn.Name+"-ca", "ca.crt", string(tn.CAPEM))
	c.ConfigMap(t, ControllerNamespace, tn.Name+"-policy", "policy", base)
	object := &v1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: tn.Name}, Spec: tn.spec()}
	if options.Edit != nil {
		options.Edit(&object.Spec)
	}
	tn.Applies = object.Spec.Policy.Mode == v1alpha1.PolicyModeApply
	// A user who is made later is admitted only after the controller's next poll.
	for _, user := range []string{Member, Outsider} {
		_, err := tn.CreateUser(t.Context(), user)
		check(t, err)
	}
	check(t, c.Client.Create(t.Context(), object))
	c.cleanup(t, func(ctx context.Context) error {
		// Finalizers need Headscale, which the test may have left stopped.
		if err := tn.Resume(ctx); err != nil {
			return err
		}
		if err := poll(ctx, func(ctx context.Context) error { return c.deleteDependents(ctx, tn.Name) }); err != nil {
			return err
		}
		return poll(ctx, func(ctx context.Context) error { return c.deleteUntilGone(ctx, object) })
	})
	return tn
}

func (tn *Tailnet) spec() v1alpha1.TailnetSpec {
	return v1alpha1.TailnetSpec{
		Server:                  tn.URL,
		InsecureHTTP:            strings.HasPrefix(tn.URL, "http://"),
		APISecretRef:            v1alpha1.APISecretRef{Name: tn.Name + "-api"},
		CAConfigMapRef:          &v1alpha1.KeyRef{Name: tn.Name + "-ca", Key: "ca.crt"},
		IngressTagTemplate:      "tag:ingress-{namespace}-{name}",
		IngressHostnameTemplate: "ingress-{namespace}-{name}",
		DNS: v1alpha1.TailnetDNS{
			HostsConfigMap:       tn.Name + "-hosts",
			IngressNameTemplate:  tn.Host("{namespace}", "{name}"),
			IngressAliasTemplate: "{name}." + Zone,
		},
		Policy: v1alpha1.Policy{
			BaseConfigMap:          tn.Name + "-policy",
			Mode:                   "Apply",
			TagOwners:              []string{"group:admins"},
			RouteApprovers:         []string{"tag:fabric"},
			IngressSourceAllowlist: []string{"group:*"},
		},
	}
}

// deleteDependents deletes what refers to the Tailnet, and returns nil once there is nothing left.
func (c *Cluster) deleteDependents(ctx context.Context, name string) error {
	var left []error
	for _, kind := range []string{
		v1alpha1.KindTailnetGrant, v1alpha1.KindTailnetIngress, v1alpha1.KindTailnetEgress, v1alpha1.KindTailnetSite,
		v1alpha1.KindTailnetGateway,
	} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
		left = append(left, client.IgnoreNotFound(c.Client.List(ctx, &list))) // The test may have removed the CRDs.
		for _, object := range list.Items {
			if ref, _, _ := unstructured.NestedString(object.Object, "spec", "tailnetRef", "name"); ref == name {
				left = append(left, c.deleteUntilGone(ctx, &object))
			}
		}
	}
	return errors.Join(left...)
}

func (c *Cluster) deleteUntilGone(ctx context.Context, object client.Object) error {
	if err := c.Client.Delete(ctx, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	return fmt.Errorf("%s is still there, with the finalizers %q",
		client.ObjectKeyFromObject(object), object.GetFinalizers())
}

// Host returns the DNS name of an HTTP expose, from its ingress's namespace and its dnsLabel or the
// ingress's name.
func (*Tailnet) Host(namespace, label string) string {
	return label + "." + namespace + "." + Zone
}

// Peer joins the tailnet as a user's device.
func (tn *Tailnet) Peer(t testing.TB, user string) *tailnet.Peer {
	t.Helper()
	peer, err := tn.Join(t.Context(), tailnet.PeerOptions{Hostname: strings.TrimSuffix(user, "@"), User: user})
	check(t, err)
	return peer
}

// HTTPClient returns a client that takes every name to be at one tailnet address, and connects anew
// for each request.
func HTTPClient(peer *tailnet.Peer, address string, roots *x509.CertPool) *http.Client {
	return &http.Client{Timeout: Patience, Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, target string) (net.Conn, error) {
			_, port, err := net.SplitHostPort(target)
			if err != nil {
				return nil, err
			}
			return peer.Dial(ctx, network, net.JoinHostPort(address, port))
		},
	}}
}
