package routerstate

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// Status returns the status as it was found, with the identity and the replicas' records as they are now.
func (r *Router) Status() v1alpha1.TailnetGatewayStatus {
	status := *r.found.DeepCopy()
	r.pin(&status)
	var records []v1alpha1.GatewayReplicaStatus
	for _, replica := range r.Replicas {
		records = append(records, *replica.Record.DeepCopy())
	}
	PutRecords(&status, records)
	return status
}

// PutRecords replaces all records of a status. A single one is not listed.
func PutRecords(status *v1alpha1.TailnetGatewayStatus, records []v1alpha1.GatewayReplicaStatus) {
	status.Replicas = nil
	for _, record := range records {
		if record.Number == 1 {
			record.Hostname = status.Hostname
			putRecord(status, record)
		}
		if len(records) > 1 {
			status.Replicas = append(status.Replicas, record)
		}
	}
}

// WithKey returns a copy of the live router with the key and the identity in its status. It returns nil
// if that is another router, the replica is leaving, or another writer has recorded a key.
func (r *Replica) WithKey(live *v1alpha1.TailnetGateway, key *v1alpha1.MintedKey) *v1alpha1.TailnetGateway {
	record := live.Status.Replica(r.Number)
	if live.UID != r.Router.Object.UID || record.Leaving ||
		!equality.Semantic.DeepEqual(record.MintedKey, r.StoredRecord().MintedKey) {
		return nil
	}
	next := live.DeepCopy()
	r.Router.pin(&next.Status)
	record.MintedKey = key.DeepCopy()
	putRecord(&next.Status, record)
	return next
}

// pin holds the plan to the identity, or frees it if there is none.
func (r *Router) pin(status *v1alpha1.TailnetGatewayStatus) {
	id := r.Pinned()
	status.Tailnet = id.Tailnet
	status.Hostname = id.Hostname
	status.Tags = slices.Clone(id.Tags)
}

// putRecord puts a replica's record into a status. One of the list is replaced, and not added.
func putRecord(s *v1alpha1.TailnetGatewayStatus, record v1alpha1.GatewayReplicaStatus) {
	if record.Number == 1 {
		s.NodeID = record.NodeID
		s.MachineKey = record.MachineKey
		s.MintedKey = record.MintedKey
		s.IPv4 = record.IPv4
	}
	for i := range s.Replicas {
		if s.Replicas[i].Number == record.Number {
			s.Replicas[i] = record
		}
	}
}
