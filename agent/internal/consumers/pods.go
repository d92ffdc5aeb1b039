package consumers

import (
	"net/netip"
	"slices"
	"time"
)

// shutdownSlack is how long past its grace period a deleted Pod may still run.
// The kubelet adds 2 seconds, and clocks differ.
const shutdownSlack = 5 * time.Second

// lastCallTime is how long a Pod is admitted that had finished when its address was first reported.
// That is enough to pass on what it sent.
const lastCallTime = time.Second

// podObject is the part of a Pod that is read.
type podObject struct {
	Metadata struct {
		UID               string    `json:"uid"`
		ResourceVersion   string    `json:"resourceVersion"`
		DeletionTimestamp time.Time `json:"deletionTimestamp"`
	} `json:"metadata"`
	Spec struct {
		NodeName    string `json:"nodeName"`
		HostNetwork bool   `json:"hostNetwork"`
	} `json:"spec"`
	Status struct {
		Phase      string         `json:"phase"`
		Conditions []podCondition `json:"conditions"`
		PodIPs     []struct {
			IP string `json:"ip"`
		} `json:"podIPs"`
	} `json:"status"`
}

type podCondition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// pod is what is kept of a Pod that can call.
type pod struct {
	namespace string
	// addresses is empty while it is starting.
	addresses []netip.Addr
	// finished means that it has given its addresses back.
	finished bool
	// until is zero unless it is being deleted or has finished.
	until     time.Time
	firstSeen time.Time
}

// Identity implements [kube.Object].
func (o podObject) Identity() (uid, resourceVersion string) {
	return o.Metadata.UID, o.Metadata.ResourceVersion
}

// Summary is nil for a Pod that has no address of its own, and is not about to get one.
func (o podObject) Summary() *pod {
	// All that runs on a node shares the address of a Pod in the host's network.
	if o.Spec.HostNetwork {
		return nil
	}
	p := &pod{finished: o.Status.Phase == "Succeeded" || o.Status.Phase == "Failed"}
	// The status of a Pod that has lost its sandbox, as when its node restarts, keeps an address
	// that it has given back.
	lost := slices.Contains(o.Status.Conditions, podCondition{Type: "PodReadyToStartContainers", Status: "False"})
	if p.finished || !lost {
		for _, entry := range o.Status.PodIPs {
			if address, err := netip.ParseAddr(entry.IP); err == nil {
				p.addresses = append(p.addresses, address.Unmap())
			}
		}
	}
	deleted := !o.Metadata.DeletionTimestamp.IsZero()
	if len(p.addresses) == 0 && (o.Spec.NodeName == "" || deleted || p.finished) {
		return nil
	}
	if deleted {
		// A finalizer or a dead node can keep the object for good.
		p.until = o.Metadata.DeletionTimestamp.Add(shutdownSlack)
	}
	return p
}

// podIndex finds the Pods of all namespaces by address.
type podIndex struct {
	// byAddress has several where one's arrival was reported before another's end.
	byAddress map[netip.Addr][]*pod
	// starting counts those that are on a node and have no address yet.
	starting int
}

func (x *podIndex) at(address netip.Addr) *pod {
	for _, p := range slices.Backward(x.byAddress[address]) {
		if p.until.IsZero() || time.Now().Before(p.until) {
			return p
		}
	}
	return nil
}

// put adds or replaces a Pod.
func (x *podIndex) put(ns *namespace, uid string, p *pod) {
	p.namespace = ns.name
	p.firstSeen = time.Now()
	if old := ns.pods[uid]; old != nil {
		p.firstSeen = old.firstSeen
		x.remove(ns, uid)
	}
	ns.pods[uid] = p
	if len(p.addresses) == 0 {
		x.starting++
	}
	for _, address := range p.addresses {
		x.byAddress[address] = append(x.byAddress[address], p)
	}
}

func (x *podIndex) remove(ns *namespace, uid string) {
	p := ns.pods[uid]
	if p == nil {
		return
	}
	delete(ns.pods, uid)
	if len(p.addresses) == 0 {
		x.starting--
	}
	for _, address := range p.addresses {
		x.byAddress[address] = slices.DeleteFunc(x.byAddress[address], func(other *pod) bool { return other == p })
		if len(x.byAddress[address]) == 0 {
			delete(x.byAddress, address)
		}
	}
}

func (x *podIndex) removeAll(ns *namespace) {
	for uid := range ns.pods {
		x.remove(ns, uid)
	}
}
