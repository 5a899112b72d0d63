package soak

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"headway/bench/usage"
	"headway/e2e/harness"
	"headway/sandbox"
	"headway/sandbox/sandboxtest"
	"headway/sandbox/scope"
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
		return len(behind) == 0
	}) {
		for _, pod := range c.Kube.In("").List("Pod") {
			if pod.GetDeletionTimestamp() != nil {
				behind = append(behind, fmt.Sprintf("Pod %s/%s is being deleted, with a grace of %d s and the finalizers %v",
					pod.GetNamespace(), pod.GetName(), *pod.GetDeletionGracePeriodSeconds(), pod.GetFinalizers()))
			}
		}
		c.t.Fatalf("%s after the last fault:\n%s\n%s", convergence, strings.Join(behind, "\n"), c.admin.Get("/api/v1/system"))
	}
}

func (c *campaign) whyBehind(a *app) string {
	if a.deleted {
		c.recreate(a)
	}
	app := a.Application()
	state := fmt.Sprintf("is %s and %s at %.7s, with %v", app.Status.Sync.Status, app.Status.Health.Status, app.Status.Sync.Revision, app.Status.Conditions)
	if op := app.Status.OperationState; op != nil {
		state += fmt.Sprintf("; its operation of %s is %s: %s", op.StartedAt.UTC().Format(time.TimeOnly), op.Phase, op.Message)
	}
	switch {
	case a.deleted || !harness.Settled(app) || len(app.Status.Conditions) > 0:
		return state
	case a.Value("config") != strconv.Itoa(a.version) || a.Exists("ConfigMap/extra") != a.hasExtra() || !a.Exists("Service/web"):
		return fmt.Sprintf("lacks version %d of its objects, though it %s", a.version, state)
	}
	return ""
}

func (c *campaign) checkDeletes() {
	owned := []string{"configmaps/config", "configmaps/extra", "services/web", "deployments/web", "jobs/migrate", "jobs/verify"}
	unowned := c.Writes(0).Real().Deletes().Where(func(w sandbox.Write) bool { return !slices.Contains(owned, w.Resource+"/"+w.Name) })
	if len(unowned) > 0 {
		c.t.Errorf("Headway deleted what it does not own:\n%s", unowned)
	}
}

func (c *campaign) checkHistory() {
	for id, app := range c.witness.operations() {
		if resp := c.admin.Do(http.MethodGet, "/api/v1/operations/"+id, nil); resp.Code != http.StatusOK {
			c.t.Errorf("the operation %s of %s is not in the history: %d", id, app, resp.Code)
		}
	}
	var running struct{ Items []struct{ ID, App string } }
	if !sandboxtest.Poll(c.t.Context(), time.Minute, func() bool {
		c.admin.JSON(http.MethodGet, "/api/v1/operations?phase=Running", nil, &running)
		return len(running.Items) == 0
	}) {
		c.t.Errorf("every app is at rest, but the history shows these as running: %v", running.Items)
	}
}

type footprint struct{ goroutines, mib float64 }

func (c *campaign) footprint() footprint {
	sample, err := usage.Of(c.Process().PID())
	scope.Check(c.t, err)
	return footprint{c.Metric("go_goroutines"), sample.MiB}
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
