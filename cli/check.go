package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"headway/store"
	"headway/syncer"
	"headway/syncer/offline"
	"headway/syncer/sidecar"
)

func checkCommand() *cobra.Command {
	var kubeconfig string
	var strict bool
	var o offline.CheckOptions
	cmd := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Say which of Argo CD's apps would work, work differently, or be blocked",
		Long: `Reads Applications, ApplicationSets, projects and settings from a checkout, and renders what that holds.
With no DIR it reads the cluster, renders each app, and asks the API server with dry runs what a sync would change.
It writes nothing. What it could not render is "unknown".
The exit code is 0 when nothing is blocked, 1 when something is, and 2 when the check failed.`,
		Args: arguments(0, 1),
	}
	flags := cmd.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig of the cluster (default $KUBECONFIG or ~/.kube/config)")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "Argo CD's namespace (default argocd; in a checkout, the one that its files name)")
	flags.BoolVar(&strict, "strict", false, "fail also if anything is unknown, or apps may have been missed")
	flags.BoolVar(&o.Fetch, "fetch", false, "get the charts, bases and repositories that the checkout names, and follow them")
	flags.StringArrayVar(&o.Repositories, "repo", nil, "URL of a repository that the checkout is a copy of, beside its git remotes")
	flags.StringArrayVar(&o.Roots, "root", nil, "file with an Application that the checkout lacks, such as the one that sets up a cluster")
	flags.StringArrayVar(&o.Values, "values", nil, "value file to render the chart around it with")
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := runCheck(cmd.Context(), args, kubeconfig, o)
		switch {
		case err != nil:
		case output.structured():
			err = output.print(cmd.OutOrStdout(), report)
		default:
			err = printReport(cmd.OutOrStdout(), report)
		}
		if err == nil && (report.Count(offline.Blocked) > 0 || strict && (report.Count(offline.Unknown) > 0 || report.Incomplete)) {
			return exitError{code: exitFailed}
		}
		return err
	}
	return cmd
}

func runCheck(ctx context.Context, args []string, kubeconfig string, o offline.CheckOptions) (*offline.Report, error) {
	switch {
	case len(args) > 0 && kubeconfig != "":
		return nil, errors.New("give a directory or --kubeconfig, not both")
	case len(args) > 0:
		return offline.CheckDirectory(ctx, args[0], o)
	case len(o.Repositories)+len(o.Roots)+len(o.Values) > 0:
		return nil, errors.New("--repo, --root and --values need the directory of a checkout")
	}
	config, err := loadKubeconfig(kubeconfig, "nothing to check: name the directory of a checkout, or a cluster with --kubeconfig or KUBECONFIG")
	if err != nil {
		return nil, err
	}
	return checkCluster(ctx, config, cmp.Or(o.Namespace, "argocd"))
}

// checkCluster gives the engine a data directory that goes with the check.
func checkCluster(ctx context.Context, config *rest.Config, namespace string) (_ *offline.Report, err error) {
	dir, err := os.MkdirTemp("", "headway-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	history, err := store.Open(ctx, dir, "")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, history.Close()) }()
	quiet := slog.New(slog.DiscardHandler)
	slog.SetDefault(quiet)
	klog.SetSlogLogger(quiet)
	trials, err := syncer.NewTrials(ctx, syncer.Config{REST: config, Namespace: namespace, DataDir: dir, PluginDir: sidecar.SocketDir(), History: history, Log: quiet})
	if err != nil {
		return nil, err
	}
	defer trials.Close()
	return offline.CheckCluster(ctx, config, namespace, trials)
}

func printReport(w io.Writer, report *offline.Report) error {
	rows := newTable(w)
	rows.row("KIND", "NAME", "VERDICT", "FROM", "NOTE")
	for _, item := range report.Items {
		rows.row(item.Kind, item.Name, string(item.Verdict), cmp.Or(item.Origin, "namespace "+item.Namespace), itemNote(item))
	}
	if err := rows.flush(); err != nil {
		return err
	}
	printChanges(w, report)
	printFindings(w, report)
	if len(report.WorkingSettings) > 0 {
		fmt.Fprintf(w, "\nworks: the settings %s\n", oneLine(strings.Join(report.WorkingSettings, ", ")))
	}
	fmt.Fprintln(w)
	printAdvice(w, report)
	for _, note := range report.Notes {
		fmt.Fprintln(w, "Note:", oneLine(note))
	}
	_, err := fmt.Fprintf(w, "%d checked: %d work, %d work differently, %d blocked, %d unknown.\n",
		len(report.Items), report.Count(offline.Works), report.Count(offline.Differs), report.Count(offline.Blocked), report.Count(offline.Unknown))
	return err
}

func itemNote(item offline.Item) string {
	var notes []string
	if item.InstallsArgoCD {
		notes = append(notes, "installs Argo CD")
	}
	switch {
	case item.Verdict == offline.Unknown:
		notes = append(notes, oneLine(item.Unrendered))
	case item.Verdict == offline.Blocked, !item.Tried:
	case len(item.Changes) == 0:
		notes = append(notes, "nothing would change")
	default:
		notes = append(notes, "see its changes below")
	}
	return strings.Join(notes, "; ")
}

func printChanges(w io.Writer, report *offline.Report) {
	for _, item := range report.Items {
		if len(item.Changes) > 0 {
			fmt.Fprintf(w, "\nThe changes of %s:\n", oneLine(item.Name))
		}
		for _, change := range item.Changes {
			fmt.Fprintf(w, "  %s\n", oneLine(strings.Join(append([]string{change.Action, change.Ref.String()}, change.Fields...), " ")))
		}
	}
}

// printAdvice says once how to check each sort of unknown.
func printAdvice(w io.Writer, report *offline.Report) {
	names := map[string][]string{}
	for _, item := range report.Items {
		if item.Verdict == offline.Unknown {
			names[item.Advice] = append(names[item.Advice], item.Name)
		}
	}
	for _, advice := range slices.Sorted(maps.Keys(names)) {
		fmt.Fprintf(w, "unknown: %s\n  %s\n\n", oneLine(strings.Join(slices.Compact(names[advice]), ", ")), advice)
	}
}

// printFindings prints each finding once, with all that have it, and what blocks last.
func printFindings(w io.Writer, report *offline.Report) {
	findings, names := slices.Clone(report.Settings), map[offline.Finding][]string{}
	for _, item := range report.Items {
		for _, finding := range item.Findings {
			if names[finding] = append(names[finding], item.Name); len(names[finding]) == 1 {
				findings = append(findings, finding)
			}
		}
	}
	for _, blocks := range []bool{false, true} {
		for _, finding := range findings {
			if finding.Blocks() == blocks {
				fmt.Fprintf(w, "\n%s: %s\n", finding.Support, oneLine(finding.Where))
				if who := names[finding]; len(who) > 0 {
					fmt.Fprintf(w, "  In %s.\n", oneLine(strings.Join(slices.Compact(who), ", ")))
				}
				fmt.Fprintf(w, "  %s\n", oneLine(finding.Message))
			}
		}
	}
}
