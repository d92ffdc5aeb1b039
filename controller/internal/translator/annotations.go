package translator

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
	annotationHostname      = prefix + "hostname"
	annotationReplicas      = prefix + "replicas"
	annotationAlias         = prefix + "alias"
	annotationProtocol      = prefix + "backend-protocol"
	annotationTLSSecret     = prefix + "tls-secret"
	annotationIssuer        = prefix + "issuer"
	annotationClusterIssuer = prefix + "cluster-issuer"
	annotationServerName    = prefix + "backend-tls-server-name"
	annotationBackendCA     = prefix + "backend-tls-ca"
)

// options are what the annotations say. The fields are exported to be digested.
type options struct {
	// Spec, Expose and Backend are what the generated ingress's spec and each of its exposes and backends start from.
	Spec          v1alpha1.TailnetIngressSpec
	Expose        v1alpha1.Expose
	Backend       v1alpha1.Backend
	HostAllowFrom map[string][]string
	Tailnet       string
	// given has the annotations that are set, the class's included.
	given map[string]string
	// leftOut has the optional annotations that are malformed.
	leftOut map[string]bool
	// plaintext means that the Ingress itself names its backends' protocol, whatever they seem to speak.
	plaintext bool
}

// An annotation sets one field of a generated ingress. The CRD's own rules then check the value.
type annotation struct {
	key string
	// only is the one kind that may have it, if the other may not.
	only string
	// personal ones say what sets an object apart, so a class can't give them.
	personal bool
	// optional ones keep nobody out, so the rest can be served without one that is malformed.
	optional bool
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
	{key: annotationName, personal: true, optional: true, field: "metadata.name",
		set: func(*options, string) error { return nil }},
	{
		key:      prefix + "tag",
		personal: true,
		field:    "spec.tag",
		set:      text(func(o *options) *string { return &o.Spec.Tag }),
	},
	{key: annotationHostname, personal: true, optional: true, field: "spec.hostname",
		set: text(func(o *options) *string { return &o.Spec.Hostname })},
	{key: annotationReplicas, optional: true, field: "spec.replicas", set: func(o *options, v string) error {
		count, err := strconv.ParseInt(v, 10, 32)
		if err != nil || count < 1 {
			return fmt.Errorf("must be a number, 1 or more (got %.80q)", v)
		}
		o.Spec.Replicas = int32(count)
		return nil
	}},

	{key: annotationTailnet, only: KindService, set: text(func(o *options) *string { return &o.Tailnet })},
	{
		key:  prefix + "proxy-protocol",
		only: KindService,
		set:  flag(func(o *options) *bool { return &o.Expose.ProxyProtocol }),
	},

	{key: annotationAlias, only: KindIngress, optional: true,
		set: flag(func(o *options) *bool { return &o.Expose.Alias })},
	{key: prefix + "redirect-http", only: KindIngress, optional: true,
		set: flag(func(o *options) *bool { return &o.Spec.RedirectHTTP })},
	{
		key:  prefix + "identity-headers",
		only: KindIngress,
		set:  flag(func(o *options) *bool { return &o.Expose.IdentityHeaders }),
	},
	{key: prefix + "request-timeout", only: KindIngress, optional: true, field: "timeouts.request",
		set: text(func(o *options) *v1alpha1.Duration { return &made(&o.Expose.Timeouts).Request })},
	{key: prefix + "backend-request-timeout", only: KindIngress, optional: true, field: "timeouts.backendRequest",
		set: text(func(o *options) *v1alpha1.Duration { return &made(&o.Expose.Timeouts).BackendRequest })},
	{key: annotationProtocol, only: KindIngress, optional: true, field: "backend.protocol",
		set: text(func(o *options) *v1alpha1.BackendProtocol { return &o.Backend.Protocol })},
	{
		key:   annotationServerName,
		only:  KindIngress,
		field: "tls.serverName",
		set:   text(func(o *options) *string { return &made(&o.Backend.TLS).ServerName }),
	},
	{key: annotationBackendCA, only: KindIngress, field: "tls.caConfigMapRef", set: func(o *options, v string) error {
		name, key, _ := strings.Cut(v, "/")
		made(&o.Backend.TLS).CAConfigMapRef = v1alpha1.KeyRef{Name: name, Key: cmp.Or(key, "ca.crt")}
		return nil
	}},
	{
		key:      annotationTLSSecret,
		only:     KindIngress,
		personal: true,
		field:    "tls.secretName",
		set: func(o *options, v string) error {
			return o.certificate(v1alpha1.IngressTLS{SecretName: v})
		},
	},
	{
		key:      annotationIssuer,
		only:     KindIngress,
		personal: true,
		field:    "tls.issuerRef",
		set: func(o *options, v string) error {
			return o.certificate(v1alpha1.IngressTLS{IssuerRef: &v1alpha1.IssuerRef{Kind: "Issuer", Name: v}})
		},
	},
	{
		key:      annotationClusterIssuer,
		only:     KindIngress,
		personal: true,
		field:    "tls.issuerRef",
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
		*field(o), err = strconv.ParseBool(value)
		if err != nil {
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
		return fmt.Errorf("is a second source of the certificate: keep one of %s, %s and %s",
			annotationTLSSecret, annotationIssuer, annotationClusterIssuer)
	}
	o.Spec.TLS = &source
	return nil
}

// meantForUs takes in misspelt prefixes, since to pass over one could drop a restriction.
func meantForUs(key string) bool {
	domain, _, _ := strings.Cut(strings.ToLower(key), "/")
	_, name := splitKey(key)
	return strings.HasPrefix(domain, "tsunaro") || strings.HasPrefix(domain, "tailmoor") ||
		strings.HasSuffix(domain, "."+v1alpha1.Group) || name == "allow-from" || strings.HasPrefix(name, "allow-from.")
}

// readAnnotations reads the source's annotations, over the defaults that its class has, and reports
// whether it understood all that may keep someone out.
func (d *draft) readAnnotations(defaults map[string]string) bool {
	o := &d.options
	o.given = map[string]string{}
	o.leftOut = map[string]bool{}
	o.HostAllowFrom = map[string][]string{}
	maps.Copy(o.given, defaults)
	maps.Copy(o.given, d.source.GetAnnotations())
	understood := true
	for _, key := range slices.Sorted(maps.Keys(o.given)) {
		if meantForUs(key) && !d.readAnnotation(key) {
			understood = false
		}
	}
	if key := d.misplacedTag(); key != "" {
		d.problem(v1alpha1.ReasonInvalidAnnotation, "nothing is published: the annotation %s has the node's tag; "+
			"rename it to %stag, or remove it to get a new node", key, prefix)
		understood = false
	}
	// The default for either could cost a node or its name.
	if d.live != nil && o.leftOut[annotationReplicas] {
		o.Spec.Replicas = d.live.Spec.Replicas
	}
	if d.live != nil && o.leftOut[annotationHostname] {
		o.Spec.Hostname = d.live.Spec.Hostname
	}
	_, ownProtocol := d.source.GetAnnotations()[annotationProtocol]
	o.plaintext = ownProtocol && !o.leftOut[annotationProtocol]
	if _, given := o.given[annotationAllowFrom]; !given {
		d.problem(v1alpha1.ReasonInvalidAnnotation,
			`nothing is published until the annotation %s says who may connect, such as "group:staff"`,
			annotationAllowFrom)
		understood = false
	}
	if tls := o.Backend.TLS; tls != nil && (tls.ServerName == "" || tls.CAConfigMapRef.Name == "") {
		d.problem(v1alpha1.ReasonInvalidAnnotation,
			"nothing is published: TLS to a backend needs both %s and %s", annotationServerName, annotationBackendCA)
		understood = false
	}
	return understood
}

// misplacedTag returns the key of an annotation that has the tag in use, if ours no longer does. A
// typo in the key would otherwise cost the node.
func (d *draft) misplacedTag() string {
	if d.live == nil || d.live.Spec.Tag == "" || d.options.Spec.Tag != "" {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(d.options.given)) {
		if !meantForUs(key) && strings.TrimSpace(d.options.given[key]) == d.live.Spec.Tag {
			return key
		}
	}
	return ""
}

// readAnnotation reports whether the source can be served after it.
func (d *draft) readAnnotation(key string) bool {
	_, own := d.source.GetAnnotations()[key]
	a, err := findAnnotation(d.Source.Kind, key, own)
	if err == nil {
		err = a.read(&d.options, strings.TrimSpace(d.options.given[key]))
	}
	if err == nil {
		return true
	}
	reason := v1alpha1.ReasonInvalidAnnotation
	which := "the annotation " + key
	if !own {
		reason = v1alpha1.ReasonInvalidClass
		which = "the IngressClass's annotation " + key
	}
	if a.optional {
		d.options.leftOut[key] = true
		d.problem(reason, "%s is left out: it %v", which, err)
	} else {
		d.problem(reason, "nothing is published: %s %v", which, err)
	}
	return a.optional
}

// findAnnotation looks among those that a source of that kind may have, or its class unless own is set.
func findAnnotation(kind, key string, own bool) (annotation, error) {
	if label, forHost := strings.CutPrefix(key, annotationHostAllowFrom); forHost && own && kind == KindIngress {
		return annotation{key: key, set: func(o *options, v string) (err error) {
			o.HostAllowFrom[label], err = sources(v)
			return err
		}}, nil
	}
	var usable []string
	for _, a := range annotations {
		switch {
		case a.only != "" && a.only != kind, a.personal && !own:
		case a.key == key:
			return a, nil
		default:
			usable = append(usable, strings.TrimPrefix(a.key, prefix))
		}
	}
	return annotation{}, fmt.Errorf("is unknown here; correct or remove it. Those known start with %s and are %s",
		prefix, strings.Join(usable, ", "))
}

// read leaves the options as they are if an optional annotation is malformed.
func (a annotation) read(o *options, value string) error {
	switch {
	case len(value) > maxAnnotationSize:
		return fmt.Errorf("is longer than %d KiB", maxAnnotationSize>>10)
	case value == "" && !strings.HasPrefix(a.key, annotationAllowFrom):
		return errors.New("is empty; give it a value, or remove it")
	case a.optional && a.field != "":
		trial := options{
			Expose:  v1alpha1.Expose{Name: "trial", Mode: v1alpha1.ExposeModeHTTP, Port: httpsPort},
			Backend: noBackend,
		}
		if err := a.set(&trial, value); err != nil {
			return err
		}
		trial.Expose.Backend = trial.Backend
		if violations := violationsOf(trial.Spec, trial.Expose); len(violations) > 0 {
			return fmt.Errorf("is not valid: %s", violations[0].Rule)
		}
	}
	return a.set(o, value)
}

var indexes = regexp.MustCompile(`\[[^]]*\]`)

// blame returns the annotation that a field of the generated ingress came from, if any.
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
