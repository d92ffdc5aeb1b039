package translator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// An annotation means what one field of a TailnetIngress means.
type annotation struct {
	key string
	// only is the one kind that may have it, if the others may not.
	only string
	// personal ones say what sets an object apart, so a class can't give them.
	personal bool
	// ofClass ones are the administrator's to give, so only a class can.
	ofClass bool
	// optional ones keep nobody out, so the rest can be served without one that is malformed.
	optional bool
	// checked ones have their values checked by the rules of the CRD.
	checked bool
	set     func(*options, string) error
}

// No annotation sets the image: the right to write an Ingress is not the right to run a program.
var annotations = []annotation{
	{key: annotationAllowFrom, checked: true, set: func(o *options, v string) (err error) {
		o.Spec.AllowFrom, err = sources(v)
		return err
	}},
	{key: annotationName, personal: true, optional: true,
		set: func(*options, string) error { return nil }},
	{
		key:      annotationTag,
		personal: true,
		checked:  true,
		set:      text(func(o *options) *string { return &o.Spec.Tag }),
	},
	{key: annotationHostname, personal: true, optional: true, checked: true,
		set: text(func(o *options) *string { return &o.Spec.Hostname })},
	{key: annotationReplicas, optional: true, checked: true, set: func(o *options, v string) error {
		count, err := strconv.ParseInt(v, 10, 32)
		if err != nil || count < 1 {
			return fmt.Errorf("must be a number, 1 or more (got %.80q)", v)
		}
		o.Spec.Replicas = int32(count)
		return nil
	}},

	{key: annotationTailnet, only: plan.KindService, set: text(func(o *options) *string { return &o.Tailnet })},
	{
		key:  prefix + "proxy-protocol",
		only: plan.KindService,
		set:  flag(func(o *options) *bool { return &o.Expose.ProxyProtocol }),
	},

	{key: annotationGateway, only: plan.KindIngress, ofClass: true, set: func(*options, string) error { return nil }},
	{key: annotationAlias, only: plan.KindIngress, optional: true,
		set: flag(func(o *options) *bool { return &o.Expose.Alias })},
	{key: annotationRedirectHTTP, only: plan.KindIngress, optional: true,
		set: flag(func(o *options) *bool { return &o.Spec.RedirectHTTP })},
	{
		key:  prefix + "identity-headers",
		only: plan.KindIngress,
		set:  flag(func(o *options) *bool { return &o.Expose.IdentityHeaders }),
	},
	{key: prefix + "request-timeout", only: plan.KindIngress, optional: true, checked: true,
		set: text(func(o *options) *v1alpha1.Duration { return &made(&o.Expose.Timeouts).Request })},
	{key: prefix + "backend-request-timeout", only: plan.KindIngress, optional: true, checked: true,
		set: text(func(o *options) *v1alpha1.Duration { return &made(&o.Expose.Timeouts).BackendRequest })},
	{key: annotationProtocol, only: plan.KindIngress, optional: true, checked: true,
		set: text(func(o *options) *v1alpha1.BackendProtocol { return &o.Backend.Protocol })},
	{
		key:     annotationServerName,
		only:    plan.KindIngress,
		checked: true,
		set:     text(func(o *options) *string { return &made(&o.Backend.TLS).ServerName }),
	},
	{key: annotationBackendCA, only: plan.KindIngress, checked: true, set: func(o *options, v string) error {
		name, key, _ := strings.Cut(v, "/")
		made(&o.Backend.TLS).CAConfigMapRef = v1alpha1.KeyRef{Name: name, Key: cmp.Or(key, "ca.crt")}
		return nil
	}},
	{
		key:      annotationTLSSecret,
		only:     plan.KindIngress,
		personal: true,
		checked:  true,
		set: func(o *options, v string) error {
			return o.certificate(v1alpha1.IngressTLS{SecretName: v})
		},
	},
	{
		key:      annotationIssuer,
		only:     plan.KindIngress,
		personal: true,
		checked:  true,
		set: func(o *options, v string) error {
			return o.certificate(v1alpha1.IngressTLS{IssuerRef: &v1alpha1.IssuerRef{Kind: "Issuer", Name: v}})
		},
	},
	{
		key:      annotationClusterIssuer,
		only:     plan.KindIngress,
		personal: true,
		checked:  true,
		set: func(o *options, v string) error {
			return o.certificate(v1alpha1.IngressTLS{IssuerRef: &v1alpha1.IssuerRef{Kind: "ClusterIssuer", Name: v}})
		},
	},
}

// made returns what a pointer points to, which it first makes if need be.
func made[T any](pointer **T) *T {
	if *pointer == nil {
		*pointer = new(T)
	}
	return *pointer
}

func text[T ~string](field func(*options) *T) func(*options, string) error {
	return func(o *options, value string) error {
		*field(o) = T(value)
		return nil
	}
}

func flag(field func(*options) *bool) func(*options, string) error {
	return func(o *options, value string) (err error) {
		*field(o), err = boolean(value)
		return err
	}
}

func sources(value string) ([]string, error) {
	all := list(value)
	if len(all) == 0 {
		return nil, errors.New(`must list who may connect, such as "group:staff, tag:ci"`)
	}
	return slices.Compact(slices.Sorted(slices.Values(all))), nil
}

func (o *options) certificate(source v1alpha1.IngressTLS) error {
	if o.Spec.TLS != nil {
		return fmt.Errorf("is a second source of the certificate: keep one of %s, %s and %s",
			annotationTLSSecret, annotationIssuer, annotationClusterIssuer)
	}
	o.Spec.TLS = &source
	return nil
}
