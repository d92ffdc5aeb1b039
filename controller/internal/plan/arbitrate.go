package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// A claim is something that only one object may have.
type claim struct {
	what, value string
}

// The kinds of claim, as messages name them.
const (
	claimTag      = "tag"
	claimHostname = "hostname"
	claimDNSName  = "DNS name"
	claimPrefix   = "prefix"
	// claimAlias is a name as Pods see it. Only egresses contend for that.
	claimAlias = "alias"
)

var conflictReasons = map[string]string{
	claimTag:      v1alpha1.ReasonTagConflict,
	claimHostname: v1alpha1.ReasonHostnameConflict,
	claimDNSName:  v1alpha1.ReasonDNSNameConflict,
	claimAlias:    v1alpha1.ReasonDNSNameConflict,
	claimPrefix:   v1alpha1.ReasonOverlapsSite,
}

// A contender gets all of its stakes or none.
type contender struct {
	part    *Part
	created time.Time
	// owner is who to talk to, if the object says.
	owner  string
	stakes []*stake
	state  contenderState
	// loss is the claim for which it lost, and why says so.
	loss claim
	why  Problem
	// lostNames has each DNS name that it lost in the same way, with why.
	lostNames map[string]Problem
}

type contenderState int

const (
	undecided contenderState = iota
	deciding
	won
	lost
)

// A stake is one contender's wish for one claim.
type stake struct {
	claim
	by *contender
	// held means that the contender's status records the claim.
	held bool
	// static marks a router's record. Routers share such a name, and come before all others.
	static bool
}

func (c *contender) wants(what string, values, held []string) {
	for _, value := range values {
		c.stakes = append(c.stakes, &stake{claim: claim{what, value}, by: c, held: slices.Contains(held, value)})
	}
}

func (c *contender) compare(other *contender) int {
	a := c.part.Ref
	b := other.part.Ref
	return cmp.Or(c.created.Compare(other.created),
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// arbitrate withdraws the contenders that lose.
func arbitrate(contenders []*contender) {
	findWinners(contenders)
	withdrawLosers(contenders)
}

func withdrawLosers(contenders []*contender) {
	for _, c := range contenders {
		if c.why.Exists() {
			c.part.withdraw(c.why)
		}
	}
}

// findWinners lets a holder keep its claim. Claims that nobody holds, or several do, go to the oldest.
func findWinners(contenders []*contender) {
	slices.SortFunc(contenders, (*contender).compare)
	rivals := indexRivals(contenders)
	for _, c := range contenders {
		c.decide(rivals)
	}
	// In a ring of contenders that each want what the next holds, one gives way
	// to a rival that then loses too. Only a winner can keep anyone out.
	for _, c := range contenders {
		if c.state == won {
			continue
		}
		if mine, theirs := c.obstacle(rivals); mine != nil {
			c.lose(mine, theirs, rivals)
		} else {
			c.state = won
		}
	}
}

// decide settles a contender, after those with a better right to one of its
// claims: they may yet lose elsewhere, and so free it.
func (c *contender) decide(rivals map[claim][]*stake) {
	if c.state != undecided {
		return
	}
	c.state = deciding
	if c.blocked(rivals) || c.yields(rivals, true) || c.yields(rivals, false) || c.blocked(rivals) {
		c.state = lost
	} else {
		c.state = won
	}
}

// yields decides the rivals with a better right, either those that hold the
// claim or those that are only older, and reports whether one of them prevails.
func (c *contender) yields(rivals map[claim][]*stake, holders bool) bool {
	for _, mine := range c.stakes {
		for _, theirs := range rivals[mine.claim] {
			if theirs.by == c || theirs.held != holders || !theirs.outranks(mine) {
				continue
			}
			theirs.by.decide(rivals)
			if theirs.by.state == won || holders && theirs.by.state == deciding {
				return true
			}
		}
	}
	return false
}

func (s *stake) outranks(other *stake) bool {
	if s.static || other.static {
		return !other.static
	}
	if s.held != other.held {
		return s.held
	}
	return s.by.compare(other.by) < 0
}

// obstacle returns one of the contender's stakes that a winner has, and the
// winner's. A new wish comes first, since it is what cost a holder the rest, and
// a static record last, since it was taken only because the router had lost.
func (c *contender) obstacle(rivals map[claim][]*stake) (mine, theirs *stake) {
	for _, sort := range []stake{{}, {held: true}, {static: true}} {
		for _, mine := range c.stakes {
			if mine.held != sort.held || mine.static != sort.static {
				continue
			}
			for _, theirs := range rivals[mine.claim] {
				if theirs.by.state == won && (!mine.static || !theirs.static) {
					return mine, theirs
				}
			}
		}
	}
	return nil, nil
}

func (c *contender) blocked(rivals map[claim][]*stake) bool {
	mine, _ := c.obstacle(rivals)
	return mine != nil
}

func (c *contender) lose(mine, theirs *stake, rivals map[claim][]*stake) {
	c.loss = mine.claim
	c.why = conflict(mine, theirs)
	if mine.what != claimDNSName {
		return
	}
	c.lostNames = map[string]Problem{}
	for _, other := range c.stakes {
		i := slices.IndexFunc(rivals[other.claim], func(rival *stake) bool { return rival.by.state == won })
		if i >= 0 && other.what == claimDNSName && other.held == mine.held {
			c.lostNames[other.value] = conflict(other, rivals[other.claim][i])
		}
	}
}

func conflict(mine, theirs *stake) Problem {
	message := fmt.Sprintf("the %s %s belongs to %s; choose another, or remove it there",
		mine.what, mine.value, cmp.Or(theirs.by.part.Source, theirs.by.part.Ref))
	switch {
	case theirs.static:
		message = fmt.Sprintf("the DNS name %s is a static record of %s; choose another",
			mine.value, theirs.by.part.Ref)
	case mine.what == claimDNSName && mine.by.part.Ref.Kind == v1alpha1.KindTailnetEgress &&
		theirs.by.part.Ref.Kind == v1alpha1.KindTailnetIngress:
		message += ". To let Pods reach that ingress by this name, make it the target's address too"
	case mine.what == claimPrefix:
		message = fmt.Sprintf("%s overlaps %s of %s (owner %q); correct the prefix, or agree with that owner",
			mine.value, theirs.value, theirs.by.part.Ref, theirs.by.owner)
	}
	return Problem{Reason: conflictReasons[mine.what], Message: message}
}

// indexRivals lists for each claim the stakes that exclude it: those on the
// same claim, and for a prefix those on a wider or narrower one.
func indexRivals(contenders []*contender) map[claim][]*stake {
	same := map[claim][]*stake{}
	rivals := map[claim][]*stake{}
	var prefixes []claim
	for _, c := range contenders {
		for _, s := range c.stakes {
			if s.what == claimPrefix && same[s.claim] == nil {
				prefixes = append(prefixes, s.claim)
			}
			same[s.claim] = append(same[s.claim], s)
			rivals[s.claim] = append(rivals[s.claim], s)
		}
	}
	for _, narrow := range prefixes {
		prefix := netip.MustParsePrefix(narrow.value)
		for bits := range prefix.Bits() {
			wide := claim{claimPrefix, netip.PrefixFrom(prefix.Addr(), bits).Masked().String()}
			if same[wide] != nil {
				rivals[narrow] = append(rivals[narrow], same[wide]...)
				rivals[wide] = append(rivals[wide], same[narrow]...)
			}
		}
	}
	return rivals
}
