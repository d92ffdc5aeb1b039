package standard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

const (
	prefix = v1alpha1.Group + "/"

	annotationAllowFrom = prefix + "allow-from"
	// annotationHostAllowFrom is followed by the label that fills {name} in the host.
	annotationHostAllowFrom = annotationAllowFrom + "."
	annotationName          = prefix + "name"
	annotationTailnet       = prefix + "tailnet"
	annotationTLSSecret     = prefix + "tls-secret"
	annotationIssuer        = prefix + "issuer"
	annotationClusterIssuer = prefix + "cluster-issuer"
	annotationServerName    = prefix + "backend-tls-server-name"
	annotationBackendCA     = prefix + "backend-tls-ca"
)

// options are what the annotations say. The fields are exported to be digested.
type options struct {
	// Spec, Expose and Backend are what the twin's spec and each of its exposes and backends start from.
	Spec          v1alpha1.TailnetIngressSpec
	Expose        v1alpha1.Expose
	Backend       v1alpha1.Backend
	HostAllowFrom map[string][]string
	Tailnet       string
	// given has the annotations that are set, the class's included.
	given map[string]string
}

// An annotation sets one field of a twin. The CRD's own rules then check the value.
type annotation struct {
	key string
	// only is the one kind that may have it, if the other may not.
	only string
	// personal ones say what sets an object apart, so a class can't give them.
	personal bool
	// field is how the path of its field ends, without indexes.
	field string
	set   func(*options, string) error
}

// No annotation sets the image: the right to write an Ingress is not the right to run a program.
var annotations = []annotation{
	{key: annotationAllowFrom, field: "spec.allowFrom", set: func(o *options, v string) (err error) {
		o.Spec.AllowFrom, err = sources(v)
		return err
	}},
	{key: annotationName, personal: true, field: "metadata.name", set: func(*options, string) error { return nil }},
	{key: prefix + "tag", personal: true, field: "spec.tag", set: text(func(o *options) *string { return &o.Spec.Tag })},
	{key: prefix + "hostname", personal: true, field: "spec.hostname", set: text(func(o *options) *string { return &o.Spec.Hostname })},
	{key: prefix + "replicas", field: "spec.replicas", set: func(o *options, v string) error {
		count, err := strconv.ParseInt(v, 10, 32)
		if err != nil || count < 1 {
			return fmt.Errorf("must be a number, 1 or more (got %.80q)", v)
		}
		o.Spec.Replicas = int32(count)
		return nil
	}},

	{key: annotationTailnet, only: KindService, set: text(func(o *options) *string { return &o.Tailnet })},
	{key: prefix + "proxy-protocol", only: KindService, set: flag(func(o *options) *bool { return &o.Expose.ProxyProtocol })},

	{key: prefix + "alias", only: KindIngress, set: flag(func(o *options) *bool { return &o.Expose.Alias })},
	{key: prefix + "redirect-http", only: KindIngress, set: flag(func(o *options) *bool { return &o.Spec.RedirectHTTP })},
	{key: prefix + "identity-headers", only: KindIngress, set: flag(func(o *options) *bool { return &o.Expose.IdentityHeaders })},
	{key: prefix + "request-timeout", only: KindIngress, field: "timeouts.request",
		set: text(func(o *options) *v1alpha1.Duration { return &made(&o.Expose.Timeouts).Request })},
	{key: prefix + "backend-request-timeout", only: KindIngress, field: "timeouts.backendRequest",
		set: text(func(o *options) *v1alpha1.Duration { return &made(&o.Expose.Timeouts).BackendRequest })},
	{key: prefix + "backend-protocol", only: KindIngress, field: "backend.protocol",
		set: text(func(o *options) *v1alpha1.BackendProtocol { return &o.Backend.Protocol })},
	{key: annotationServerName, only: KindIngress, field: "tls.serverName", set: text(func(o *options) *string { return &made(&o.Backend.TLS).ServerName })},
	{key: annotationBackendCA, only: KindIngress, field: "tls.caConfigMapRef", set: func(o *options, v string) error {
		name, key, _ := strings.Cut(v, "/")
		made(&o.Backend.TLS).CAConfigMapRef = v1alpha1.KeyRef{Name: name, Key: cmp.Or(key, "ca.crt")}
		return nil
	}},
	{key: annotationTLSSecret, only: KindIngress, personal: true, field: "tls.secretName", set: func(o *options, v string) error {
		return o.certificate(v1alpha1.IngressTLS{SecretName: v})
	}},
	{key: annotationIssuer, only: KindIngress, personal: true, field: "tls.issuerRef", set: func(o *options, v string) error {
		return o.certificate(v1alpha1.IngressTLS{IssuerRef: &v1alpha1.IssuerRef{Kind: "Issuer", Name: v}})
	}},
	{key: annotationClusterIssuer, only: KindIngress, personal: true, field: "tls.issuerRef", set: func(o *options, v string) error {
		return o.certificate(v1alpha1.IngressTLS{IssuerRef: &v1alpha1.IssuerRef{Kind: "ClusterIssuer", Name: v}})
	}},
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
		if *field(o), err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf(`must be "true" or "false" (got %.80q)`, value)
		}
		return nil
	}
}

func sources(value string) ([]string, error) {
	list := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(list) == 0 {
		return nil, errors.New(`must list who may connect, such as "group:staff, tag:ci"`)
	}
	return slices.Compact(slices.Sorted(slices.Values(list))), nil
}

func (o *options) certificate(source v1alpha1.IngressTLS) error {
	if o.Spec.TLS != nil {
		return fmt.Errorf("is a second source of the certificate: keep one of %s, %s and %s", annotationTLSSecret, annotationIssuer, annotationClusterIssuer)
	}
	o.Spec.TLS = &source
	return nil
}

// meantForUs takes in misspelt prefixes, since to pass over one could drop a restriction.
func meantForUs(key string) bool {
	domain, _, _ := strings.Cut(strings.ToLower(key), "/")
	return strings.HasPrefix(domain, "tsunaro") || strings.HasPrefix(domain, "tailmoor") || strings.HasSuffix(domain, "."+v1alpha1.Group)
}

// readAnnotations reads the source's annotations, over the defaults that its class has, and reports
// whether it understood them all.
func (d *draft) readAnnotations(defaults map[string]string) bool {
	o, known := &d.options, len(d.Problems)
	o.given, o.HostAllowFrom = map[string]string{}, map[string][]string{}
	maps.Copy(o.given, defaults)
	maps.Copy(o.given, d.source.GetAnnotations())
	for _, key := range slices.Sorted(maps.Keys(o.given)) {
		if !meantForUs(key) {
			continue
		}
		_, own := d.source.GetAnnotations()[key]
		if err := o.set(d.Source.Kind, key, strings.TrimSpace(o.given[key]), own); err != nil && own {
			d.problem(v1alpha1.ReasonInvalidAnnotation, "nothing is published: the annotation %s %v", key, err)
		} else if err != nil {
			d.problem(v1alpha1.ReasonInvalidClass, "nothing is published: the IngressClass's annotation %s %v", key, err)
		}
	}
	if _, given := o.given[annotationAllowFrom]; !given {
		d.problem(v1alpha1.ReasonInvalidAnnotation, `nothing is published until the annotation %s says who may connect, such as "group:staff"`, annotationAllowFrom)
	}
	if tls := o.Backend.TLS; tls != nil && (tls.ServerName == "" || tls.CAConfigMapRef.Name == "") {
		d.problem(v1alpha1.ReasonInvalidAnnotation, "nothing is published: TLS to a backend needs both %s and %s", annotationServerName, annotationBackendCA)
	}
	return len(d.Problems) == known
}

func (o *options) set(kind, key, value string, own bool) (err error) {
	if len(value) > maxAnnotationSize {
		return fmt.Errorf("is longer than %d KiB", maxAnnotationSize>>10)
	}
	if label, forHost := strings.CutPrefix(key, annotationHostAllowFrom); forHost && own && kind == KindIngress {
		o.HostAllowFrom[label], err = sources(value)
		return err
	}
	var usable []string
	for _, a := range annotations {
		switch {
		case a.only != "" && a.only != kind, a.personal && !own:
		case a.key != key:
			usable = append(usable, strings.TrimPrefix(a.key, prefix))
		case value == "":
			return errors.New("is empty; give it a value, or remove it")
		default:
			return a.set(o, value)
		}
	}
	return fmt.Errorf("is unknown here; correct or remove it. Those known start with %s and are %s", prefix, strings.Join(usable, ", "))
}

var indexes = regexp.MustCompile(`\[[^]]*\]`)

// blame returns the annotation that a field of the twin came from, if any.
func (o *options) blame(field string) string {
	field = "." + indexes.ReplaceAllString(field, "") + "."
	for _, a := range annotations {
		if _, given := o.given[a.key]; given && a.field != "" && strings.Contains(field, "."+a.field+".") {
			return a.key
		}
	}
	if strings.Contains(field, ".exposes.allowFrom.") {
		return annotationHostAllowFrom + "<label>"
	}
	return ""
}
