package plan

import (
	"cmp"
	"regexp"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// stockTailscale matches Tailscale's own image, at any registry or mirror.
var stockTailscale = regexp.MustCompile(`(^|/)tailscale/tailscale([:@][^/]*)?$`)

func (p *planner) routerImage(rt *router) string {
	return cmp.Or(rt.object.Spec.Image, p.defaultImage())
}

// imageProblem keeps a router from being made with an image that can't start.
func (p *planner) imageProblem(rt *router) Problem {
	image := p.routerImage(rt)
	if !stockTailscale.MatchString(image) {
		return Problem{}
	}
	field := "spec.image"
	if rt.object.Spec.Image == "" {
		field = "the Tailnet's spec.proxy.image"
	}
	return problemf(v1alpha1.ReasonInvalidSpec,
		"the image %s is stock Tailscale, and a router runs Tailmoor's agent; remove %s, or set it to Tailmoor's image",
		image, field)
}
