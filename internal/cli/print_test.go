package cli

import "testing"

func TestColumnsLineUpAfterWideCharacters(t *testing.T) {
	var p page
	table(&p, "SITE\tRESULT", []string{"東京大学", "Genève"}, func(site string) []any { return []any{site, "ok"} })
	want := "SITE      RESULT\n東京大学  ok\nGenève    ok\n"
	if p.blocks[0] != want {
		t.Errorf("got\n%s", p.blocks[0])
	}
}
