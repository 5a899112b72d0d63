package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"headway/syncer/offline"
)

func checkCommand() *cobra.Command {
	var kubeconfig, namespace string
	cmd := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Say which of Argo CD's apps would work, work differently, or be blocked",
		Long: `Reads Applications, ApplicationSets, projects and argocd-cm from a checkout, or with no DIR from the cluster.
It writes nothing and fetches nothing. The exit code is 0 when nothing is blocked, 1 when something is, and 2 when the check failed.`,
		Args: arguments(0, 1),
	}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig of the cluster (default $KUBECONFIG or ~/.kube/config)")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "Argo CD's namespace (default argocd; in a checkout, the one that its files name)")
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := runCheck(cmd.Context(), args, kubeconfig, namespace)
		switch {
		case err != nil:
		case output.structured():
			err = output.print(cmd.OutOrStdout(), report)
		default:
			err = printReport(cmd.OutOrStdout(), report)
		}
		if err == nil && report.Count(offline.Blocked) > 0 {
			return exitError{code: exitFailed}
		}
		return err
	}
	return cmd
}

func runCheck(ctx context.Context, args []string, kubeconfig, namespace string) (*offline.Report, error) {
	if len(args) > 0 {
		if kubeconfig != "" {
			return nil, errors.New("give a directory or --kubeconfig, not both")
		}
		return offline.CheckDirectory(ctx, args[0], namespace)
	}
	config, err := loadKubeconfig(kubeconfig, "nothing to check: name the directory of a checkout, or a cluster with --kubeconfig or KUBECONFIG")
	if err != nil {
		return nil, err
	}
	return offline.CheckCluster(ctx, config, cmp.Or(namespace, "argocd"))
}

func printReport(w io.Writer, report *offline.Report) error {
	rows, unrendered := newTable(w), 0
	rows.row("KIND", "NAME", "VERDICT", "FROM", "NOTE")
	for _, item := range report.Items {
		if item.Unrendered != "" {
			unrendered++
		}
		rows.row(item.Kind, item.Name, string(item.Verdict), cmp.Or(item.Origin, "namespace "+item.Namespace), itemNote(item))
	}
	if err := rows.flush(); err != nil {
		return err
	}
	printFindings(w, report)
	fmt.Fprintln(w)
	for _, note := range report.Notes {
		fmt.Fprintln(w, "Note:", oneLine(note))
	}
	_, err := fmt.Fprintf(w, "%d checked: %d work, %d work differently, %d blocked. Judged by the spec only: %d.\n",
		len(report.Items), report.Count(offline.Works), report.Count(offline.Differs), report.Count(offline.Blocked), unrendered)
	return err
}

func itemNote(item offline.Item) string {
	var notes []string
	if item.InstallsArgoCD {
		notes = append(notes, "installs Argo CD")
	}
	// Nothing from a cluster is rendered, which the last line says once.
	if item.Unrendered != "" && item.Origin != "" && item.Verdict != offline.Blocked {
		notes = append(notes, "spec only: "+item.Unrendered)
	}
	return strings.Join(notes, "; ")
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
				who := cmp.Or(strings.Join(names[finding], ", "), "the settings")
				fmt.Fprintf(w, "\n%s: %s\n  In %s.\n  %s\n", finding.Support, oneLine(finding.Where), oneLine(who), oneLine(finding.Message))
			}
		}
	}
}
