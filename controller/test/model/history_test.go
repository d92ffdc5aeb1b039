package model_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// A history has every state that a world's objects were stored in, in order.
type history []watch.Event

func (h history) objects() []client.Object {
	var all []client.Object
	for _, event := range h {
		all = append(all, event.Object.(client.Object))
	}
	return all
}

// keyOwners tells into whose Secret a key was put.
func (h history) keyOwners() func(prefix string) plan.Ref {
	given := map[string]plan.Ref{}
	for _, secret := range only[*corev1.Secret](h.objects()) {
		for _, value := range secret.Data {
			if key, ok := strings.CutPrefix(string(value), "hskey-auth-"); ok {
				given[key[:12]], _ = plan.OwnerOf(secret)
			}
		}
	}
	return func(prefix string) plan.Ref { return given[prefix] }
}

// hasOneOwnerPerName checks each hosts file. owners tells whose node each address was.
func (h history) hasOneOwnerPerName(owners map[string]plan.Ref) (err error) {
	for _, service := range only[*corev1.Service](h.objects()) {
		owners[service.Spec.ClusterIP], _ = plan.OwnerOf(service)
	}
	for _, files := range only[*corev1.ConfigMap](h.objects()) {
		names := ledger[plan.Ref]{}
		for line := range strings.Lines(files.Data[plan.KeyHosts] + files.Data[plan.KeyLocalHosts]) {
			address, name, _ := strings.Cut(strings.TrimSpace(line), " ")
			err = errors.Join(err, names.note(name+" in "+files.Name, owners[address]))
		}
	}
	return err
}

// The backend of each spec of an ingress has a higher number than any before it.
var backendNumber = regexp.MustCompile(`spec-(\d+)\.`)

// A lineage follows the agents of a history.
type lineage struct {
	// specOf has the number of the spec that each HTTP digest belongs to.
	specOf map[string]int
	// newest is the highest number that each envelope, template and Deployment's Pod has had.
	newest      map[string]int
	deployments map[client.ObjectKey]*appsv1.Deployment
	// pods has the Deployment of each Pod that exists.
	pods map[client.ObjectKey]client.ObjectKey
}

// hasNoPredecessorReturn checks that no envelope, template or Pod goes back to
// an earlier spec, and that markers change only while nothing runs.
func (h history) hasNoPredecessorReturn() (err error) {
	l := lineage{
		specOf:      map[string]int{},
		newest:      map[string]int{},
		deployments: map[client.ObjectKey]*appsv1.Deployment{},
		pods:        map[client.ObjectKey]client.ObjectKey{},
	}
	for _, event := range h {
		key, gone := client.ObjectKeyFromObject(event.Object.(client.Object)), event.Type == watch.Deleted
		switch object := event.Object.(type) {
		case *corev1.ConfigMap:
			err = errors.Join(err, l.envelope(key, object.Data[plan.KeyEnvelope]))
		case *appsv1.Deployment:
			err = errors.Join(err, l.template(key, object))
			if gone {
				delete(l.deployments, key)
			}
		case *corev1.Pod:
			of := client.ObjectKey{Namespace: key.Namespace, Name: key.Name[:strings.LastIndex(key.Name, "-")]}
			l.pods[key] = of
			if gone {
				delete(l.pods, key)
			} else if event.Type == watch.Added {
				err = errors.Join(err, l.advance("the Pod of "+of.String(),
					l.specOf[plan.MarkersOf(object.Annotations).HTTPConfig]))
			}
		}
	}
	return err
}

// advance passes over the number 0, of what has no HTTP digest.
func (l lineage) advance(what string, spec int) error {
	if spec > 0 && spec < l.newest[what] {
		return fmt.Errorf("%s went from the spec %d back to %d", what, l.newest[what], spec)
	}
	l.newest[what] = max(spec, l.newest[what])
	return nil
}

func (l lineage) envelope(key client.ObjectKey, text string) error {
	found := backendNumber.FindStringSubmatch(text)
	if found == nil {
		return nil
	}
	e, err := envelope.Decode([]byte(text))
	if err != nil {
		return err
	}
	spec, _ := strconv.Atoi(found[1])
	if e.Markers.HTTPConfig != "" {
		l.specOf[e.Markers.HTTPConfig] = spec
	}
	return l.advance("the envelope "+key.String(), spec)
}

func (l lineage) template(key client.ObjectKey, is *appsv1.Deployment) error {
	was, markers := l.deployments[key], plan.MarkersOf(is.Spec.Template.Annotations)
	l.deployments[key] = is
	if was != nil && plan.MarkersOf(was.Spec.Template.Annotations) != markers {
		if *was.Spec.Replicas+*is.Spec.Replicas > 0 {
			return fmt.Errorf("the Deployment %s got new markers while it had replicas", key)
		}
		for pod, of := range l.pods {
			if of == key {
				return fmt.Errorf("the Deployment %s got new markers before the Pod %s had gone", key, pod.Name)
			}
		}
	}
	return l.advance("the template of "+key.String(), l.specOf[markers.HTTPConfig])
}
