package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"headway/test/sandbox/child"
	"headway/test/sandbox/scope"
)

const loopback = "127.0.0.1"

// peer measures another controller, which start puts in Headway's place.
func (r *run) peer(t scope.T, name string, start func(*rig)) {
	floor := r.floor(t, r.Apps)
	g := newRig(t, r.Apps)
	start(g)
	first := g.syncFleet()
	r.report(fmt.Sprintf("%s: first sync of %d apps", name, r.Apps), "", "%s", inFloors(first.wall, floor))
	r.report(name+": its CPU time for that", "", "%s", inFloors(first.cpu, floor))
	r.report(name+": peak memory", "", "%.0f MiB", first.peak.MiB)
	latencies, _ := g.commitToOne()
	r.report(name+": a commit to one app of the fleet, webhook to Synced", "", "%s", latencies)
}

func (g *rig) port() string {
	port, err := child.ReservePort()
	scope.Check(g.t, err)
	return port
}

// startPeer runs one process of another controller, and measures it from now on.
func (g *rig) startPeer(name, program string, env []string, args ...string) {
	home, cmd := g.t.TempDir(), exec.Command(program, args...)
	cmd.Dir, cmd.Env = home, append(env, "KUBECONFIG="+g.Kubeconfig, "HOME="+home, "TMPDIR="+home, "PATH="+os.Getenv("PATH"))
	process, err := child.Start(cmd, filepath.Join(home, name+".log"))
	scope.Check(g.t, err)
	g.pids = append(g.pids, process.PID())
	g.t.Cleanup(func() {
		if process.Ended() {
			g.t.Errorf("%s exited:\n%s", name, process.Tail(10))
		}
		process.Kill()
	})
}
