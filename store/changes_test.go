package store

import (
	"fmt"
	"testing"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

func TestChangesAreSavedOnceAndGoBeforeTheirOperation(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Store) {
		s, ctx := open(), t.Context()
		change := func(at int, name string, action model.Action) model.Change {
			return model.Change{At: epoch.Add(time.Duration(at) * time.Microsecond), Ref: model.Ref{Kind: "Job", Name: name}, Action: action, After: []byte(`{}`)}
		}
		first := operation("first", "shop", epoch)
		first.Applied.Kept = model.KeptAll
		for _, next := range []model.Change{change(1, "a", model.ActionPrune), change(2, "b", model.ActionUpdate), change(3, "a", model.ActionRecreate)} {
			first.Changes = append(first.Changes, next)
			check(t, s.SaveOperation(ctx, first))
		}
		state := func() string {
			check(t, s.expire(ctx, epoch))
			op, err := s.Operation(ctx, "first")
			check(t, err)
			changes, err := s.Changes(ctx, "first")
			check(t, err)
			text := "kept " + string(op.Applied.Kept)
			for _, c := range changes {
				text += fmt.Sprint(", ", c.Action, " ", c.Ref.Name)
			}
			return text
		}
		for i := range withChangesPerApp {
			if i == withChangesPerApp-1 && state() != "kept all, update b, recreate a" {
				t.Errorf("at the limit: %s", state())
			}
			check(t, s.SaveOperation(ctx, operation(fmt.Sprint(i), "shop", epoch.Add(time.Duration(i+1)*time.Second))))
		}
		if got := state(); got != "kept " {
			t.Errorf("past the limit: %s", got)
		}
	})
}

func TestSearchTakesPartsOfWordsAsText(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Store) {
		s := open()
		good, bad, stopped := operation("good", "shop", epoch), operation("bad", "shop-eu", epoch.AddDate(0, 0, 1)), operation("stopped", "db", epoch.AddDate(0, 0, 2))
		good.Phase, good.Actor, good.Applied.Images = api.Succeeded, "ÄNNE", []string{"shop:1.4"}
		bad.Phase, bad.Message = api.Failed, "100% of the quota"
		stopped.Phase, stopped.Terminated = api.Failed, true
		for _, op := range []*model.Operation{good, bad, stopped} {
			check(t, s.SaveOperation(t.Context(), op))
		}
		for _, c := range []struct {
			filter Filter
			want   string
		}{
			{Filter{Search: Search{App: "HOP"}}, "bad good"},
			{Filter{Search: Search{Actor: "änn"}}, "good"},
			{Filter{Search: Search{Words: ":1.4 Shop"}}, "good"},
			{Filter{Search: Search{Words: "%"}}, "bad"},
			{Filter{Search: Search{Words: "_"}}, ""},
			{Filter{Search: Search{Words: "') OR 1 --"}}, ""},
			{Filter{Search: Search{Words: "startedAt"}}, ""},
			{Filter{Search: Search{From: bad.StartedAt, To: stopped.StartedAt}}, "bad"},
			{Filter{Result: Failed}, "bad"},
			{Filter{Result: Terminated}, "stopped"},
		} {
			if got := ids(t, s, c.filter); got != c.want {
				t.Errorf("%+v finds %q, want %q", c.filter, got, c.want)
			}
		}
	})
}
