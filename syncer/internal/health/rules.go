package health

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/script"
	"headway/syncer/pattern"
)

// Rules are the health scripts of the settings. They are safe for concurrent use.
type Rules struct {
	exact map[string]*userScript
	// globs has the longest pattern, and so the most specific, first.
	globs  []*userScript
	digest string
}

// NewRules takes Lua scripts, keyed by "group/Kind" ("Kind" in the core group) or by a glob of that.
// A script that does not compile is returned as a problem, and fails the objects that it is for.
func NewRules(sources map[string]string) (rules *Rules, problems []error) {
	rules = &Rules{exact: map[string]*userScript{}}
	if len(sources) == 0 {
		return rules, nil
	}
	digest := sha256.New()
	for _, target := range slices.Sorted(maps.Keys(sources)) {
		digest.Write(fmt.Appendf(nil, "%q%q", target, sources[target]))
		s := &userScript{Script: script.New(sources[target]), target: target, seesGeneration: strings.Contains(sources[target], "observedGeneration")}
		if err := s.Check(); err != nil {
			problems = append(problems, s.failure(err))
		}
		if strings.ContainsAny(target, "*?[{") {
			rules.globs = append(rules.globs, s)
		} else {
			rules.exact[target] = s
		}
	}
	slices.SortStableFunc(rules.globs, func(a, b *userScript) int { return len(b.target) - len(a.target) })
	rules.digest = hex.EncodeToString(digest.Sum(nil))
	return rules, problems
}

// Digest changes when a script does. It is empty when there are none.
func (r *Rules) Digest() string {
	if r == nil {
		return ""
	}
	return r.digest
}

// Approximates reports whether a later Argo CD has a script for a kind that Headway judges by standard conditions.
func (r *Rules) Approximates(kind schema.GroupKind) bool {
	return scriptedLater(kind) && r.userScript(kind) == nil
}

// scriptedLater tells the kinds whose scripts Argo CD added after the version that is bundled. Repositories order their waves by them.
func scriptedLater(kind schema.GroupKind) bool {
	return kind.String() == "Stack.pulumi.com" || strings.HasSuffix(kind.Group, ".services.k8s.aws") ||
		(kind.Group == "microgateway.airlock.com" && strings.HasSuffix(kind.Kind, "Policy"))
}

func (r *Rules) userScript(kind schema.GroupKind) *userScript {
	if r.Digest() == "" {
		return nil
	}
	target := script.Target(kind)
	if s, ok := r.exact[target]; ok {
		return s
	}
	for _, s := range r.globs {
		if pattern.Match(s.target, target) {
			return s
		}
	}
	return nil
}
