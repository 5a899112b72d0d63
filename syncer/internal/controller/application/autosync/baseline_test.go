package autosync

import (
	"errors"
	"testing"

	"headway/syncer/api"
)

func TestAHoldLastsUntilTheAppsOwnManifestsChange(t *testing.T) {
	at := func(revision, path, manifests string) Baseline {
		return NewBaseline([]string{revision}, []api.Source{{Path: path}}, manifests)
	}
	held := at("a", "web", "bad").String()
	for _, c := range []struct {
		name, held string
		now        Baseline
		// then is what the old revision renders to today. It cannot be rendered if this is empty.
		then  string
		holds bool
	}{
		{"nothing changed", held, at("a", "web", "bad"), "", true},
		{"a commit to another directory", held, at("b", "web", "bad"), "", true},
		{"a commit to the app", held, at("b", "web", "fixed"), "bad", false},
		{"a new API", held, at("a", "web", "bad+monitor"), "", true},
		{"a new API and a commit to another directory", held, at("b", "web", "bad+monitor"), "bad+monitor", true},
		{"an edit of the source that changes nothing", held, at("a", "./web", "bad"), "", true},
		{"an edit of the source", held, at("a", "web2", "fixed"), "", false},
		{"a force push that fixes the app", held, at("b", "web", "fixed"), "", false},
		{"format 1", "a", at("a", "web", "bad"), "", true},
		{"format 1, and a commit to another directory", "a", at("b", "web", "bad"), "bad", true},
		{"format 1, and a commit to the app", "a", at("b", "web", "fixed"), "bad", false},
		{"format 1, and its commit has gone", "a", at("b", "web", "fixed"), "", true},
		{"no revision was known", NewBaseline(nil, []api.Source{{Path: "web"}}, "").String(), at("b", "web", "bad"), "", true},
	} {
		render := func([]string) (string, error) {
			if c.then == "" {
				return "", errors.New("no such commit")
			}
			return c.then, nil
		}
		next, holds := ParseBaseline(c.held).Review(c.now, render)
		if holds != c.holds {
			t.Errorf("%s: holds is %t", c.name, holds)
		}
		if again, still := ParseBaseline(next.String()).Review(c.now, render); holds && (!still || again.String() != next.String()) {
			t.Errorf("%s: the hold does not come to rest: %q, then %q", c.name, next, again)
		}
	}
}
