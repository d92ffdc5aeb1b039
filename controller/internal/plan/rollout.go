package plan

import (
	"cmp"
	"slices"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// AnnotationUpgrading marks a Deployment that was given a new default image
// while it served, until it serves again.
const AnnotationUpgrading = v1alpha1.Group + "/upgrading"

// rolloutBatch is how many serving agents are given a new default image at once.
const rolloutBatch = 3

// Rollout is how far the default image has got.
type Rollout struct {
	Image string
	// Awaited were given it and do not serve yet. Behind counts those that
	// keep an older image until they do.
	Awaited []Ref
	Behind  int
}

type imageChoice struct {
	image string
	// resources are the default ones, as JSON. They are rolled out like the image.
	resources string
	// unguarded means that the agent keeps an envelope from before [envelope.AccessVersion], which
	// is all that its image may be able to read.
	unguarded bool
	upgrading bool
}

func (p *planner) defaultImage() string {
	return cmp.Or(p.tailnet.Spec.Proxy.Image, p.settings.AgentImage)
}

// rollOutImage chooses each replica's image. Those that serve get it in batches.
// An agent that is not serving has nothing to lose and goes at once, which is
// also how a bad image is taken back.
func (p *planner) rollOutImage() map[Ref]imageChoice {
	o := &rollout{
		planner:   p,
		wanted:    p.defaultImage(),
		resources: p.defaultResources(),
		images:    map[Ref]imageChoice{},
		offers:    map[Ref]imageChoice{},
	}
	for _, in := range p.ingresses {
		// Without its callers, an agent that began to check them would admit nobody.
		unready := in.awaitsReading && p.hasUnguarded(&in.Agent)
		o.awaitsReading = o.awaitsReading || unready
		o.choose(&in.Agent, in.object.Spec.Image, lacksFiles(in.object.Status.Exposes), unready)
	}
	for _, eg := range p.egresses {
		o.choose(&eg.Agent, eg.object.Spec.Image, false, false)
	}
	for _, ref := range o.batch() {
		offered := o.offers[ref]
		offered.upgrading = true
		o.images[ref] = offered
		o.behind--
	}
	p.result.Rollout = Rollout{Image: o.wanted, Behind: o.behind}
	for _, a := range p.result.agents() {
		for _, r := range a.Replicas {
			a.Upgrading = a.Upgrading || p.observed.Deployments[r.Ref].UnguardedImage != ""
			if o.images[r.Ref].upgrading {
				p.result.Rollout.Awaited = append(p.result.Rollout.Awaited, r.Ref)
			}
		}
	}
	return o.images
}

type rollout struct {
	*planner
	wanted, resources string
	images            map[Ref]imageChoice
	// next could be in the next batch. It has at most one replica of an object.
	next []Ref
	// offers has what each of next would get.
	offers map[Ref]imageChoice
	behind int
	// awaitedIn has the namespaces in which an earlier batch does not serve yet.
	awaitedIn []string
	// awaitsReading holds every batch, so that the order does not depend on when Headscale answers.
	awaitsReading bool
}

// batch returns those that get the image now. A tenant can keep their own agent
// from getting ready, so one namespace stops only itself, and the others go on
// one agent at a time. Two stop the rollout. A batch therefore spans two where
// it can, and a bad image costs no more than that batch while its agents stay on it.
func (o *rollout) batch() []Ref {
	firstOutside := func(namespace string) int {
		return slices.IndexFunc(o.next, func(ref Ref) bool { return ref.Namespace != namespace })
	}
	switch {
	case len(o.next) == 0 || len(o.awaitedIn) > 1 || o.awaitsReading:
		return nil
	case len(o.awaitedIn) == 1:
		if i := firstOutside(o.awaitedIn[0]); i >= 0 {
			return []Ref{o.next[i]}
		}
		return nil
	}
	batch := slices.Clone(o.next[:min(len(o.next), rolloutBatch)])
	if i := firstOutside(batch[0].Namespace); i >= rolloutBatch {
		batch[rolloutBatch-1] = o.next[i]
	}
	return batch
}

// choose passes over what is down, or held back, for a cause that no image
// cures: that says nothing of the image, and may last for ever. While an object
// waits, none of its replicas that serve is offered for a batch.
func (o *rollout) choose(a *Agent, override string, heldBack, waits bool) {
	if a.Problem.Exists() {
		return
	}
	offered := heldBack || waits
	offer := func(r *Replica) bool {
		if offered || !o.othersSettled(a, r) {
			return false
		}
		offered = true
		return true
	}
	for _, r := range a.Replicas {
		now, exists := o.observed.Deployments[r.Ref]
		wanted := imageChoice{image: cmp.Or(override, o.wanted), resources: o.resources}
		wanted.unguarded = override == "" && !a.needsGuard && o.holdsAgentsAt(now.UnguardedImage)
		has := imageChoice{image: now.Image, resources: now.DefaultResources, unguarded: now.Unguarded}
		keeps := has != wanted && now.Serving && (!now.Unguarded || !a.needsGuard)
		switch {
		case override != "" && (has.image != wanted.image || has.unguarded):
			// A pinned image is in no batch, but its replicas still go one by one.
			wanted.unguarded = keeps && now.Unguarded && !offer(r)
			o.images[r.Ref] = wanted
		case !exists:
			o.images[r.Ref] = wanted
		case keeps:
			o.images[r.Ref] = has
			o.behind++
			if offer(r) {
				o.next = append(o.next, r.Ref)
				o.offers[r.Ref] = wanted
			}
		default:
			wanted.upgrading = now.Upgrading && (!now.Settled || has != wanted) && !now.Stopped && !heldBack
			o.images[r.Ref] = wanted
			if wanted.upgrading && !slices.Contains(o.awaitedIn, r.Ref.Namespace) {
				o.awaitedIn = append(o.awaitedIn, r.Ref.Namespace)
			}
		}
	}
}

// holdsAgentsAt reports whether the controller was told to give agents this image in place of its
// own. That is how an upgrade is done in steps, and how a bad image is taken back.
func (p *planner) holdsAgentsAt(image string) bool {
	return image != "" && p.settings.HoldAgentImage && image == p.settings.AgentImage && image == p.defaultImage()
}

// hasUnguarded reports whether some replica runs without checking its callers.
func (p *planner) hasUnguarded(a *Agent) bool {
	return slices.ContainsFunc(a.Replicas, func(r *Replica) bool {
		now := p.observed.Deployments[r.Ref]
		return now.Unguarded && !now.Stopped
	})
}

// lacksFiles reports whether every expose of an ingress was last seen without a usable
// certificate or CA bundle. The controller finds that out, and not the agent.
func lacksFiles(exposes []v1alpha1.ExposeStatus) bool {
	hasThem := func(expose v1alpha1.ExposeStatus) bool {
		return (expose.TLSReady == nil || *expose.TLSReady) && expose.Reason != v1alpha1.ReasonBackendCAInvalid
	}
	return len(exposes) > 0 && !slices.ContainsFunc(exposes, hasThem)
}
