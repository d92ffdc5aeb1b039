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
	image     string
	upgrading bool
}

func (p *planner) defaultImage() string {
	return cmp.Or(p.tailnet.Spec.Proxy.Image, p.settings.AgentImage)
}

// rollOutImage chooses each agent's image. A batch starts only once the one
// before it serves again, so a bad image stops the rollout. An agent that is
// not serving has nothing to lose and goes at once, which is also how a bad
// image is taken back.
func (p *planner) rollOutImage() map[Ref]imageChoice {
	images, wanted := map[Ref]imageChoice{}, p.defaultImage()
	var waiting []Ref
	busy := false
	choose := func(a *Agent, override string) {
		switch now, exists := p.observed.Deployments[a.Ref]; {
		case a.Problem.Exists():
		case override != "" || !exists:
			images[a.Ref] = imageChoice{image: cmp.Or(override, wanted)}
		case now.Image != wanted && now.Serving:
			images[a.Ref] = imageChoice{image: now.Image}
			waiting = append(waiting, a.Ref)
		default:
			upgrading := now.Upgrading && (!now.Settled || now.Image != wanted)
			images[a.Ref] = imageChoice{image: wanted, upgrading: upgrading}
			busy = busy || upgrading
		}
	}
	for _, in := range p.ingresses {
		choose(&in.Agent, in.object.Spec.Image)
	}
	for _, eg := range p.egresses {
		choose(&eg.Agent, eg.object.Spec.Image)
	}
	if !busy {
		for _, ref := range waiting[:min(len(waiting), rolloutBatch)] {
			images[ref] = imageChoice{image: wanted, upgrading: true}
		}
	}
	rollout := Rollout{Image: wanted}
	for _, a := range p.result.agents() {
		if choice := images[a.Ref]; choice.upgrading {
			rollout.Awaited = append(rollout.Awaited, a.Ref)
		} else if slices.Contains(waiting, a.Ref) {
			rollout.Behind++
		}
	}
	p.result.Rollout = rollout
	return images
}
