package soak

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/test/bench/usage"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// converge waits until every app is Synced and Healthy, and its live objects are those of its last commit.
func (c *campaign) converge() {
	var behind []string
	if !sandboxtest.Poll(c.t.Context(), convergence, func() bool {
		behind = nil
		for _, a := range c.apps {
			if why := c.whyBehind(a); why != "" {
				behind = append(behind, a.Name+" "+why)
			}
		}
		if why := c.whyMovesBehind(); why != "" {
			behind = append(behind, "the ApplicationSet "+why)
		}
		if why := c.whyStatefulBehind(); why != "" {
			behind = append(behind, why)
		}
		c.followLease()
		return len(behind) == 0
	}) {
		for _, pod := range c.Kube.In("").List("Pod") {
			if pod.GetDeletionTimestamp() != nil {
				behind = append(behind, fmt.Sprintf("Pod %s/%s is being deleted, with a grace of %d s and the finalizers %v",
					pod.GetNamespace(), pod.GetName(), *pod.GetDeletionGracePeriodSeconds(), pod.GetFinalizers()))
			}
		}
		c.t.Fatalf("%s after the last fault:\n%s\n%s", convergence, strings.Join(behind, "\n"), c.writer().admin.Get("/api/v1/system"))
	}
}

// atRest allows the warning that the soak's own drift earns when it hits one app again and again. That outlasts the wait.
func atRest(app *api.Application) bool {
	return harness.Settled(app) && !slices.ContainsFunc(app.Status.Conditions, func(c api.Condition) bool {
		return c.Type != api.ComparisonWarning || !strings.Contains(c.Message, "keeps changing /data/value")
	})
}

func describe(app *api.Application) string {
	state := fmt.Sprintf("is %s and %s at %.7s, with %v", app.Status.Sync.Status, app.Status.Health.Status, app.Status.Sync.Revision, app.Status.Conditions)
	if op := app.Status.OperationState; op != nil {
		state += fmt.Sprintf("; its operation of %s is %s: %s", op.StartedAt.UTC().Format(time.TimeOnly), op.Phase, op.Message)
	}
	return state
}

func (c *campaign) whyBehind(a *app) string {
	if a.deleted {
		c.recreate(a)
	}
	app := a.Lookup()
	if app == nil {
		return "has just gone"
	}
	// A sync that a person has started is left to its deadline, whatever is committed later. One that came late may be of a broken commit.
	if op := app.Status.OperationState; op != nil && op.Phase == api.Running && !op.Operation.InitiatedBy.Automated && strings.Contains(op.Message, "web:missing") && !a.rescued {
		a.rescued = true
		c.request("terminate", a.Name, http.MethodDelete, "/operation", nil)
	}
	state := describe(app)
	switch {
	case a.deleted || !atRest(app):
		return state
	case a.Value("config") != strconv.Itoa(a.version) || a.Exists("ConfigMap/extra") != a.hasExtra() || !a.Exists("Service/web"):
		return fmt.Sprintf("lacks version %d of its objects, though it %s", a.version, state)
	}
	return ""
}

func (c *campaign) checkDeletes() {
	owned := []string{"configmaps/config", "configmaps/extra", "services/web", "deployments/web", "jobs/migrate", "jobs/verify"}
	isUnowned := func(w sandbox.Write) bool {
		ofSet := w.Resource == "applications" && strings.HasPrefix(w.Name, movesName) || w.Resource == "configmaps" && strings.HasPrefix(w.Name, "anchor-")
		return !ofSet && w.Resource != "leases" && !slices.Contains(owned, w.Resource+"/"+w.Name)
	}
	for _, h := range c.all {
		if unowned := h.Writes(0).Real().Deletes().Where(isUnowned); len(unowned) > 0 {
			c.t.Errorf("Headway deleted what no app owns, or what git still declares:\n%s", unowned)
		}
	}
}

// checkHistory takes the histories together, as a writer and a standby each have their own.
func (c *campaign) checkHistory() {
	for _, h := range c.all {
		var running struct{ Items []struct{ ID, App string } }
		if !sandboxtest.Poll(c.t.Context(), time.Minute, func() bool {
			resp, err := h.admin.Try(http.MethodGet, "/api/v1/operations?phase=Running", nil) // It may be starting.
			return err == nil && resp.Code == http.StatusOK && json.Unmarshal([]byte(resp.Body), &running) == nil && len(running.Items) == 0
		}) {
			c.t.Errorf("every app is at rest, but a history cannot be read, or shows these as running: %v", running.Items)
		}
	}
	for id, app := range c.witness.operations() {
		has := func(h *process) bool {
			return h.admin.Do(http.MethodGet, "/api/v1/operations/"+id, nil).Code == http.StatusOK
		}
		if !sandboxtest.Poll(c.t.Context(), 10*time.Second, func() bool { return slices.ContainsFunc(c.all, has) }) { // A replica may still be catching up.
			c.t.Errorf("the operation %s of %s is in neither history", id, app)
		}
	}
}

type footprint struct{ goroutines, mib float64 }

// footprint is the writer's, or the mean of the replicas, whose shares change.
func (c *campaign) footprint() (mean footprint) {
	measured := c.all
	if c.Replicas == 0 {
		measured = []*process{c.writer()}
	}
	for _, p := range measured {
		sample, err := usage.Of(p.Process().PID())
		scope.Check(c.t, err)
		mean.goroutines += p.Metric("go_goroutines") / float64(len(measured))
		mean.mib += sample.MiB / float64(len(measured))
	}
	return mean
}

// checkFootprint allows for work that is still winding down, and for the garbage collector's slack.
func (c *campaign) checkFootprint(before footprint) {
	var now footprint
	flat := sandboxtest.Poll(c.t.Context(), convergence, func() bool {
		now = c.footprint()
		return now.goroutines <= before.goroutines*1.1+10 && now.mib <= before.mib*1.5+20
	})
	message := fmt.Sprintf("Goroutines went from %.0f to %.0f, and memory from %.0f to %.0f MiB.", before.goroutines, now.goroutines, before.mib, now.mib)
	if flat {
		c.t.Logf("%s", message)
	} else {
		c.t.Errorf("%s", message)
	}
}
