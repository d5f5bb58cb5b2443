package cli

import (
	"github.com/spf13/cobra"

	agentpage "lightpath/internal/agent/page"
)

type pageLink struct {
	URL string `json:"url"`
}

func pageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "page",
		Short: "Serve a web page with the mesh, its warnings and this host's history",
		Long: "Prints a link that opens the page, and serves it until Ctrl-C. The page is read-only.\n" +
			"From another machine, reach it with `ssh -L 7403:127.0.0.1:7403 HOST`.",
		Example: "  lightpath page\n  lightpath page --listen :7403 --cert-file host.crt --key-file host.key",
		Args:    cobra.NoArgs,
	}

	var settings agentpage.Settings
	flags := cmd.Flags()
	flags.Var(&settings.Listen, "listen",
		"the address to serve on (default "+agentpage.UsualAddress+", or else a free port)")
	flags.StringVar(&settings.TokenFile, "token-file", "", "a `FILE` with the token, to keep the same one after a restart")
	flags.StringVar(&settings.CertFile, "cert-file", "", "serve HTTPS with the certificate in this `FILE`")
	flags.StringVar(&settings.KeyFile, "key-file", "", "the `FILE` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("cert-file", "key-file")
	return withAgentDir(cmd, func(stateDir string) error {
		err := settings.Check()
		if err != nil {
			return usageError{err}
		}
		return agentpage.Serve(cmd.Context(), stateDir, settings, func(link string) error {
			return printResult(cmd, pageLink{link}, func(p *page, link pageLink) {
				p.text("Open %s", link.URL)
				if settings.TokenFile != "" {
					p.text("Sign in with the token in %s.", settings.TokenFile)
				}
			})
		})
	})
}
