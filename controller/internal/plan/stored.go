package plan

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/envelope"
)

// These change an envelope that is stored, where the planned one can't take its place yet.

// GuardStored returns a stored envelope with the access. One that can't be read stays as it is.
func (a Access) GuardStored(stored string) string {
	e, err := envelope.Decode([]byte(stored))
	if err != nil {
		return stored
	}
	encoded, err := envelope.Encode(a.Guard(*e))
	if err != nil {
		// The callers do not fit, which the object's condition says. Nobody is admitted until they do.
		encoded, err = envelope.Encode(Access{ConsumerNamespaces: a.ConsumerNamespaces}.Guard(*e))
	}
	if err != nil {
		return stored
	}
	return string(encoded)
}

// KeepingNode returns the planned files with the node section of the stored
// ones. A running agent refuses the whole of an envelope that has another.
func (w *Workload) KeepingNode(stored *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	// An envelope that can't be read gives nil, and has no node section to keep.
	was, _ := envelope.Decode([]byte(stored.Data[KeyEnvelope]))
	if was == nil || was.Node == w.Envelope.Node {
		return w.ConfigMap, nil
	}
	e := w.Envelope
	files := w.ConfigMap.DeepCopy()
	e.Node = was.Node
	encoded, err := envelope.Encode(e)
	files.Data = maps.Clone(stored.Data)
	maps.Copy(files.Data, w.ConfigMap.Data)
	files.Data[KeyEnvelope] = string(encoded)
	return files, err
}

// SafetyDigest sums up what an envelope says of access and TLS. An agent must not go on for long with an
// envelope that has another than the stored one.
func SafetyDigest(stored string) string {
	e := fromJSON[envelope.Envelope](stored)
	said := []string{jsonText(e.Callers), jsonText(e.Certificates), jsonText(e.Listeners), jsonText(e.ExcludedHosts)}
	said = append(said, jsonText(e.Holders))
	for _, b := range e.Backends {
		if b.Revocable {
			said = append(said, b.Name)
		}
	}
	secured := backendTLS(e.Backends)
	for _, r := range e.Routes {
		guard := envelope.Route{ID: r.ID, Hosts: r.Hosts, Match: r.Match, Access: r.Access, Restricted: r.Restricted}
		said = append(said, jsonText(guard), jsonText(secured.of(r)))
	}
	return shortDigest(said...)
}
