package offline

import "slices"

// guess is something that a check of a checkout assumed for want of the real thing, and how to give it that.
type guess struct{ assumed, advice string }

// way is how a check came upon an object.
type way struct {
	// name is the object's file, or what makes it. It is empty for an object of the cluster.
	name string
	// parent is the app or set that makes it, if any does.
	parent *subject
	guess  *guess
}

// guesses returns the subjects that were only reached through a guess, with that guess.
func (inv *inventory) guesses() map[*subject]*guess {
	certain := map[*subject]bool{nil: true}
	for before := 0; before < len(certain); {
		before = len(certain)
		for _, s := range inv.subjects {
			if slices.ContainsFunc(s.ways, func(w way) bool { return w.guess == nil && certain[w.parent] }) {
				certain[s] = true
			}
		}
	}
	guesses := map[*subject]*guess{}
	for _, s := range inv.subjects { // The parent of a subject's first way comes before it.
		switch first := s.ways[0]; {
		case certain[s]:
		case first.guess != nil:
			guesses[s] = first.guess
		default:
			guesses[s] = guesses[first.parent]
		}
	}
	return guesses
}

// doubt makes a subject unknown rather than blocked, as what blocks it may be the guess's doing.
func (s *subject) doubt(g guess) {
	if at := slices.IndexFunc(s.Findings, Finding.Blocks); at >= 0 {
		s.unknown(g.assumed+": "+s.Findings[at].Message, g.advice)
		s.Findings = slices.DeleteFunc(s.Findings, Finding.Blocks)
	}
}
