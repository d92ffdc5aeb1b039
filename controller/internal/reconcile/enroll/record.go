package enroll

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

const (
	recordFormat = 1
	recordKey    = "record.json"
	recordRole   = "node-record"
	// labelTag finds the records of one tag in one Tailnet.
	labelTag = v1alpha1.Group + "/tag-digest"
)

// Record is what one replica was given. It holds no secret. It goes by the
// object's name and not its UID, so that it survives a restore from backup.
type Record struct {
	Format   int      `json:"format"`
	Owner    plan.Ref `json:"owner"`
	Tailnet  string   `json:"tailnet"`
	Server   string   `json:"server"`
	Tag      string   `json:"tag"`
	Hostname string   `json:"hostname"`
	// Names are the object's DNS names, which are kept for it after a restore.
	Names []string `json:"names,omitempty"`
	// Registration identifies the node's current registration. It is empty between two of them.
	Registration string `json:"registration,omitempty"`
	// Pending is the expiry of a key that was asked for and may exist. It is
	// all that is known of a key whose answer was lost.
	Pending time.Time `json:"pending,omitzero"`
	// Keys has the newest last.
	Keys  []Key  `json:"keys,omitempty"`
	Nodes []Node `json:"nodes,omitempty"`

	// stored is the ConfigMap that it was read from.
	stored *corev1.ConfigMap
	// awaitsOwner and awaitsState say what a record from a backup has yet to see.
	awaitsOwner, awaitsState bool
}

// Key is a pre-auth key. Ids repeat between servers, and prefixes do not.
type Key struct {
	ID      string    `json:"id"`
	Prefix  string    `json:"prefix"`
	Renew   time.Time `json:"renew"`
	Expires time.Time `json:"expires"`
}

// minted is when the key was asked for. It is renewed halfway from then to its expiry.
func (k Key) minted() time.Time { return k.Renew.Add(-k.Expires.Sub(k.Renew)) }

// Node joined with one of the keys.
type Node struct {
	ID         string       `json:"id"`
	MachineKey string       `json:"machineKey"`
	Addresses  []netip.Addr `json:"addresses"`
}

// Enrollment is the record as the plan sees it.
func (r *Record) Enrollment() plan.Enrollment {
	enrollment := plan.Enrollment{
		Tag: r.Tag, Hostname: r.Hostname, Registration: r.Registration, Names: r.Names, Restored: r.awaitsOwner,
	}
	if len(r.Keys) > 0 {
		enrollment.Since = r.Keys[0].minted()
	}
	if len(r.Nodes) > 0 && r.Owner.Kind == v1alpha1.KindTailnetIngress {
		enrollment.Addresses = r.Nodes[0].Addresses
	}
	return enrollment
}

func shortDigest(text string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(text))) }

func recordName(owner plan.Ref) string {
	return strings.Join([]string{"node", owner.Namespace, owner.WorkloadName(), shortDigest(owner.String())}, "-")
}

// Parse reads the record in a ConfigMap. It returns nil for any other ConfigMap.
func Parse(stored *corev1.ConfigMap) (*Record, error) {
	if stored.Labels[plan.LabelRole] != recordRole {
		return nil, nil
	}
	record := &Record{stored: stored}
	err := json.Unmarshal([]byte(stored.Data[recordKey]), record)
	if err != nil || record.Format != recordFormat || recordName(record.Owner) != stored.Name {
		return nil, fmt.Errorf(
			"the ConfigMap %s/%s is not a node record of format %d; restore it, or delete it and its node in Headscale",
			stored.Namespace, stored.Name, recordFormat)
	}
	record.readMarks()
	return record, nil
}

// List returns the records of a Tailnet. One that is damaged is reported by its own object.
func List(ctx context.Context, reader client.Reader, namespace, tailnet string) ([]*Record, error) {
	var all corev1.ConfigMapList
	err := reader.List(ctx, &all, client.InNamespace(namespace), client.MatchingLabels{plan.LabelRole: recordRole})
	var records []*Record
	for i := range all.Items {
		if record, _ := Parse(&all.Items[i]); record != nil && record.Tailnet == tailnet {
			records = append(records, record)
		}
	}
	return records, err
}

// Records returns those of an object's replicas that are cached and not damaged.
func (e *Enroller) Records(ctx context.Context, object plan.Ref) []*Record {
	var records []*Record
	for i := range v1alpha1.MaxReplicas {
		// Release reports a record that can't be read.
		if record, _ := e.load(ctx, e.cluster, object.Nth(i+1)); record != nil {
			records = append(records, record)
		}
	}
	return records
}

// load returns an object's record, or nil.
func (e *Enroller) load(ctx context.Context, reader client.Reader, owner plan.Ref) (*Record, error) {
	stored := &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: e.cluster.Namespace, Name: recordName(owner)}
	if err := reader.Get(ctx, key, stored); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	record, err := Parse(stored)
	if record == nil && err == nil {
		err = &kube.NotOwnedError{Kind: "ConfigMap", Namespace: stored.Namespace, Name: stored.Name}
	}
	return record, err
}

// save writes a record, unless it has changed since it was read.
func (e *Enroller) save(ctx context.Context, r *Record) error {
	r.Format = recordFormat
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	data := map[string]string{recordKey: string(text)}
	if r.stored == nil {
		r.stored = &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
			Namespace: e.cluster.Namespace, Name: recordName(r.Owner),
			Labels: map[string]string{
				plan.LabelManagedBy: plan.ManagedBy,
				plan.LabelRole:      recordRole,
				labelTag:            r.tagDigest(),
			},
		}}
		return e.cluster.Create(ctx, r.stored)
	}
	annotations := r.marked()
	if r.stored.Data[recordKey] == data[recordKey] && maps.Equal(r.stored.Annotations, annotations) {
		return nil
	}
	r.stored.Data = data
	r.stored.Annotations = annotations
	return e.cluster.Update(ctx, r.stored)
}

// sharingTag returns the stored records that have the tag of this one, which is among them.
func (e *Enroller) sharingTag(ctx context.Context, r *Record) ([]corev1.ConfigMap, error) {
	var records corev1.ConfigMapList
	err := e.cluster.Live.List(ctx, &records,
		client.InNamespace(e.cluster.Namespace), client.MatchingLabels{labelTag: r.tagDigest()})
	return records.Items, err
}

// sibling returns the stored record if it is that of another replica of the same object.
func (r *Record) sibling(stored corev1.ConfigMap) *Record {
	if other, _ := Parse(&stored); other != nil && other.Owner != r.Owner && other.Owner.Object() == r.Owner.Object() {
		return other
	}
	return nil
}

func (r *Record) tagDigest() string { return shortDigest(r.Tailnet + " " + r.Tag) }
