package translator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	prefix = v1alpha1.Group + "/"

	annotationAllowFrom = prefix + "allow-from"
	// annotationHostAllowFrom is followed by a host, by its first label, or by the label that fills {name} in it.
	annotationHostAllowFrom = annotationAllowFrom + "."
	annotationGateway       = prefix + "gateway"
	annotationName          = prefix + "name"
	annotationTailnet       = prefix + "tailnet"
	annotationHostname      = prefix + "hostname"
	annotationReplicas      = prefix + "replicas"
	annotationRedirectHTTP  = prefix + "redirect-http"
	annotationTag           = prefix + "tag"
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
	if _, given := o.given[annotationAllowFrom]; !given && d.nginx.canary == nil && d.parent == nil {
		d.problem(v1alpha1.ReasonInvalidAnnotation,
			`nothing is published until the annotation %s says who may connect, such as "group:staff"`,
			annotationAllowFrom)
		understood = false
	}
	if tls := o.Backend.TLS; tls != nil && o.given[annotationBackendCA] == "" {
		d.problem(v1alpha1.ReasonInvalidAnnotation,
			"nothing is published: TLS to a backend needs the annotation %s", annotationBackendCA)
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
		err = d.cluster.readValue(a, &d.options, strings.TrimSpace(d.options.given[key]))
	}
	if err == nil {
		return true
	}
	reason := v1alpha1.ReasonInvalidAnnotation
	which := "the annotation " + key
	if !own {
		reason = v1alpha1.ReasonInvalidClass
		which = "the " + d.Source.Kind + "Class's annotation " + key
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
	if label, forHost := strings.CutPrefix(key, annotationHostAllowFrom); forHost && own && kind == plan.KindIngress {
		return annotation{key: key, checked: true, set: func(o *options, v string) (err error) {
			o.HostAllowFrom[label], err = sources(v)
			return err
		}}, nil
	}
	var usable []string
	for _, a := range annotations {
		switch {
		case a.only != "" && a.only != kind, a.personal && !own, a.ofClass && own:
		case a.key == key:
			return a, nil
		default:
			usable = append(usable, strings.TrimPrefix(a.key, prefix))
		}
	}
	return annotation{}, fmt.Errorf("is unknown here; correct or remove it. Those known start with %s and are %s",
		prefix, strings.Join(usable, ", "))
}

// readValue leaves the options as they are if the value is malformed.
func (c *cluster) readValue(a annotation, o *options, value string) error {
	switch {
	case len(value) > maxAnnotationSize:
		return fmt.Errorf("is longer than %d KiB", maxAnnotationSize>>10)
	case value == "" && !strings.HasPrefix(a.key, annotationAllowFrom):
		return errors.New("is empty; give it a value, or remove it")
	case !a.checked:
		return a.set(o, value)
	}
	// Asking the CRD is slow, and many sources say the same.
	said := [2]string{a.key, value}
	if _, known := c.checked[said]; !known {
		c.checked[said] = a.check(value)
	}
	if err := c.checked[said]; err != nil {
		return err
	}
	return a.set(o, value)
}

// check asks the CRD about an ingress that has this annotation's value and no other.
func (a annotation) check(value string) error {
	trial := options{
		Spec:          v1alpha1.TailnetIngressSpec{TailnetRef: v1alpha1.NameRef{Name: "any"}, AllowFrom: []string{"*"}},
		Expose:        v1alpha1.Expose{Name: "any", Mode: v1alpha1.ExposeModeHTTP, Port: httpsPort},
		Backend:       v1alpha1.Backend{Service: "any", Port: httpsPort},
		HostAllowFrom: map[string][]string{},
	}
	if a.key == annotationServerName || a.key == annotationBackendCA {
		trial.Backend.TLS = &v1alpha1.BackendTLS{ServerName: "any",
			CAConfigMapRef: v1alpha1.KeyRef{Name: "any", Key: "any"}}
	}
	if err := a.set(&trial, value); err != nil {
		return err
	}
	for _, sources := range trial.HostAllowFrom {
		trial.Expose.AllowFrom = sources
	}
	trial.Expose.Backend = trial.Backend
	trial.Spec.Exposes = []v1alpha1.Expose{trial.Expose}
	meta := metav1.ObjectMeta{Namespace: "any", Name: "any"}
	if _, violations := manifest.AdmitIngress(&v1alpha1.TailnetIngress{ObjectMeta: meta,
		Spec: trial.Spec}); len(violations) > 0 {
		return fmt.Errorf("is not valid: %s", violations[0].Rule)
	}
	return nil
}
