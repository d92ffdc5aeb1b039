package routerupdate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/reconcile/router/routerstate"
	"github.com/tailmoor/tailmoor/envelope"
)

// EnvelopeKey returns the entry that a Pod, or a template, with these annotations reads.
func EnvelopeKey(annotations map[string]string) string {
	return plan.RouterEnvelopeKey(annotations[plan.AnnotationAgentNode])
}

// Config follows the planned envelope.
func Config(r *routerstate.Replica) (*corev1.ConfigMap, error) {
	if r.Config() == nil {
		return nil, nil
	}
	data, err := ConfigData(r)
	if err != nil || maps.Equal(data, r.Config().Data) {
		return nil, err
	}
	config := r.Config().DeepCopy()
	config.Data = data
	return config, nil
}

// ConfigData returns what the config ConfigMap, which exists, should hold.
func ConfigData(r *routerstate.Replica) (map[string]string, error) {
	stored := r.Config().Data
	e := r.Planned().Envelope
	readers := []map[string]string{r.Planned().StatefulSet.Spec.Template.Annotations}
	if set := r.StatefulSet(); set != nil {
		readers = append(readers, set.Spec.Template.Annotations)
	}
	if r.Pod != nil {
		readers = append(readers, r.Pod.Annotations)
	}
	if r.Router.Entry.Router.Provisional {
		routes, err := routesInUse(stored, readers)
		if err != nil {
			return nil, err
		}
		// The agent answers only addresses that lie in its routes.
		for _, addr := range e.Gateway.DNS.Addresses {
			if !slices.ContainsFunc(routes, func(route netip.Prefix) bool { return route.Contains(addr) }) {
				routes = append(routes, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
		e.Gateway = &envelope.Gateway{Routes: routes, DNS: e.Gateway.DNS}
	}
	data, err := envelopesFor(e, readers)
	if err != nil {
		return nil, err
	}
	// With no Pod to stay, the next may yet be made from an earlier template.
	keepAll := r.Pod == nil || r.Pod.DeletionTimestamp != nil
	// Other files, such as the CA, stay for as long as any envelope but the planned one does.
	keepFiles := len(data) > 1
	for _, source := range []map[string]string{r.Planned().Config.Data, stored} {
		for key, content := range source {
			_, planned := r.Planned().Config.Data[key]
			if _, have := data[key]; !have && (planned || keepAll || keepFiles && !strings.HasSuffix(key, ".json")) {
				data[key] = content
			}
		}
	}
	return data, nil
}

// envelopesFor returns the envelope once for each node section that its readers have.
func envelopesFor(e envelope.Envelope, readers []map[string]string) (map[string]string, error) {
	data := map[string]string{}
	for _, annotations := range readers {
		e.Node = envelope.Node{}
		if json.Unmarshal([]byte(annotations[plan.AnnotationAgentNode]), &e.Node) != nil {
			continue // Not made from a template of ours. WorkloadCurrent tells of it.
		}
		encoded, err := envelope.Encode(e)
		if err != nil {
			return nil, fmt.Errorf("making the envelope for the annotation %s: %w", plan.AnnotationAgentNode, err)
		}
		data[EnvelopeKey(annotations)] = string(encoded)
	}
	return data, nil
}

func routesInUse(stored map[string]string, readers []map[string]string) ([]netip.Prefix, error) {
	for _, annotations := range slices.Backward(readers) {
		if e, err := envelope.Decode([]byte(stored[EnvelopeKey(annotations)])); err == nil && e.Gateway != nil {
			return e.Gateway.Routes, nil
		}
	}
	return nil, errors.New("the stored envelope is damaged, and the routes can't be planned until Headscale answers")
}
