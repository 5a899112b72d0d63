package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"headway/web/argo"
	"headway/web/auth"
	"headway/web/rpc"
)

const accountPath = "/api/v1/account"

func accountCommand(c *client) *cobra.Command {
	var account string
	// tokens returns the path of the tokens of the chosen account, which is the caller's own by default.
	tokens := func(cmd *cobra.Command, _ []string) (string, error) {
		user, err := userInfo(cmd.Context(), c)
		// A user of the provider may have the name of a local account, and is not that account.
		if account == "" && user.LoggedIn && user.Issuer != auth.IssuerLocal {
			return "", errors.New("you are not signed in with a local account: name one with --account")
		}
		return accountPath + "/" + url.PathEscape(cmp.Or(account, user.Username, "anonymous")) + "/token", err
	}
	generate := tokenCommand(c, "generate-token", "Print a new API token", cobra.NoArgs, tokens)
	revoke := &cobra.Command{
		Use: "delete-token ID", Short: "Revoke an API token", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := tokens(cmd, nil)
			if err != nil {
				return err
			}
			return c.do(cmd.Context(), request{method: http.MethodDelete, path: path + "/" + url.PathEscape(args[0])})
		},
	}
	password := passwordCommand(c, &account)
	for _, cmd := range []*cobra.Command{generate, revoke, password} {
		cmd.Flags().StringVarP(&account, "account", "a", "", "the account, if it is not your own")
	}
	return group("account", "Manage local accounts and their tokens", listAccountsCommand(c), userInfoCommand(c), generate, revoke, password)
}

func projectCommand(c *client) *cobra.Command {
	tokens := func(_ *cobra.Command, args []string) (string, error) {
		return "/api/v1/projects/" + url.PathEscape(args[0]) + "/roles/" + url.PathEscape(args[1]) + "/token", nil
	}
	create := tokenCommand(c, "create-token PROJECT ROLE", "Print a new token of a project's role", arguments(2, 2), tokens)
	ignoredFlag(create.Flags(), "token-only", "t")
	revoke := &cobra.Command{
		Use: "delete-token PROJECT ROLE ID", Short: "Revoke a token of a project's role, by its ID or its time of issue", Args: arguments(3, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, _ := tokens(cmd, args)
			err := c.do(cmd.Context(), request{method: http.MethodDelete, path: path + "/0", query: url.Values{"id": {args[2]}}})
			if _, notNumber := strconv.ParseInt(args[2], 10, 64); notNumber == nil && statusOf(err) == http.StatusNotFound {
				return c.do(cmd.Context(), request{method: http.MethodDelete, path: path + "/" + args[2]})
			}
			return err
		},
	}
	return group("proj", "Manage the tokens of projects", group("role", "Manage the tokens of a project's roles", create, revoke))
}

func tokenCommand(c *client, use, short string, args cobra.PositionalArgs, tokens func(*cobra.Command, []string) (string, error)) *cobra.Command {
	var id, life string
	cmd := &cobra.Command{
		Use: use, Short: short, Args: args,
		RunE: func(cmd *cobra.Command, args []string) error {
			span, err := auth.ParseSpan(life)
			if err != nil || span != 0 && span < time.Second {
				return fmt.Errorf("--expires-in: %q is not a duration such as 12h or 90d", life)
			}
			path, err := tokens(cmd, args)
			if err != nil {
				return err
			}
			reply, err := call[argo.Token](cmd.Context(), c, request{
				method: http.MethodPost, path: path, body: argo.TokenRequest{ID: id, ExpiresIn: rpc.Integer(span / time.Second)},
			})
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), reply.Token)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&id, "id", "", "name to revoke the token by (default a random one)")
	cmd.Flags().StringVarP(&life, "expires-in", "e", "0", "how long the token lasts, such as 12h or 90d; 0 is until it is revoked")
	return cmd
}

func listAccountsCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List local accounts, with the IDs of their tokens", Args: cobra.NoArgs}
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		accounts, err := call[rpc.Items[auth.Account]](cmd.Context(), c, request{method: http.MethodGet, path: accountPath})
		if err != nil {
			return err
		}
		if output.structured() {
			return output.print(cmd.OutOrStdout(), accounts.Items)
		}
		t := newTable(cmd.OutOrStdout())
		t.row("NAME", "ENABLED", "CAPABILITIES", "TOKENS")
		for _, account := range accounts.Items {
			var ids []string
			for _, token := range account.Tokens {
				ids = append(ids, token.ID)
			}
			t.row(account.Name, strconv.FormatBool(account.Enabled), strings.Join(account.Capabilities, ", "), strings.Join(ids, ", "))
		}
		return t.flush()
	}
	return cmd
}

func userInfoCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{Use: "get-user-info", Short: "Say who you are signed in as, with your groups", Args: cobra.NoArgs}
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		user, err := userInfo(cmd.Context(), c)
		if err != nil {
			return err
		}
		if output.structured() {
			return output.print(cmd.OutOrStdout(), user)
		}
		t := newTable(cmd.OutOrStdout())
		t.field("Logged In", strconv.FormatBool(user.LoggedIn))
		t.field("Username", user.Username)
		t.field("Issuer", user.Issuer)
		t.field("Groups", strings.Join(user.Groups, ", "))
		return t.flush()
	}
	return cmd
}

func passwordCommand(c *client, account *string) *cobra.Command {
	var change argo.PasswordChange
	cmd := &cobra.Command{
		Use: "update-password", Short: "Change a password, which ends that account's sessions and tokens", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			user, err := userInfo(cmd.Context(), c)
			if err != nil {
				return err
			}
			if err := askPasswords(newPrompt(cmd), &change, user); err != nil {
				return err
			}
			change.Name = *account
			if err := c.do(cmd.Context(), request{method: http.MethodPut, path: accountPath + "/password", body: change}); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The password of %s is changed, and that account must sign in again.\n", oneLine(cmp.Or(change.Name, user.Username)))
			return nil
		},
	}
	cmd.Flags().StringVar(&change.CurrentPassword, "current-password", "", "your own password, if you are signed in with a local account")
	cmd.Flags().StringVar(&change.NewPassword, "new-password", "", "the new password")
	return cmd
}

func askPasswords(person *prompt, change *argo.PasswordChange, user argo.UserInfo) error {
	if user.Issuer == auth.IssuerLocal {
		if err := person.fill(&change.CurrentPassword, "Your current password", true); err != nil {
			return err
		}
	}
	again := change.NewPassword
	if err := person.fill(&change.NewPassword, "New password", true); err != nil || person.terminal == nil {
		return err
	}
	if err := person.fill(&again, "New password again", true); err != nil {
		return err
	}
	if again != change.NewPassword {
		return errors.New("the two passwords differ, so nothing was changed")
	}
	return nil
}
