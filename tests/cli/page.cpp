// The report page in a real browser.
#include "tool.h"

namespace cli_test {
namespace {

constexpr const char* awkward_name = "<img src=x onerror=document.body.remove()>&amp;'\"<!--<script>";

// Runs cli_workloads under an awkward name, and gives what the expression finds in the page, a line for each
// item.
std::string evaluate_in_page(const std::string& expression) {
  const Scratch scratch;
  EXPECT_EQ(shell(R"(cp "$0/cli_workloads" "$1"; strip "$1"; gpuvm run --policy lazy --report "$2" "$1" "$3")",
                  {scratch.path(awkward_name), scratch.path("r.html"), "</script><b>\xff%REPORT%"})
                .exit_status,
            0);
  const std::string page = scratch.write("test.html", scratch.read("r.html") + R"(<script>
      const all = (selector) => [...document.querySelectorAll(selector)];
      const texts = (selector) => all(selector).map((element) => element.textContent);
      const click = (title) => all('th button').find((button) => button.textContent === title).click();
      const found = )" + expression + R"(;
      document.documentElement.replaceChildren(document.createComment(found.join('\n')));
      </script>)");
  // The sandbox cannot start as root or in most containers, and the page is the test's own.
  const Outcome browser =
      support::run({{"chromium", "--headless", "--no-sandbox", "--disable-gpu",
                     "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                     "--user-data-dir=" + scratch.path("profile"), "--dump-dom", "file://" + page}});
  const std::string& dom = browser.output;
  const std::string opening = "<html lang=\"en\"><!--";
  const size_t begin = dom.find(opening);
  if (begin == std::string::npos) return browser.describe();
  return dom.substr(begin + opening.size(), dom.rfind("-->") - begin - opening.size());
}

class Page : public testing::Test {
  void SetUp() override {
    if (shell("command -v chromium").exit_status != 0) GTEST_SKIP() << "chromium is not installed";
  }
};

TEST_F(Page, shows_totals_sites_chart_and_timeline_and_loads_nothing) {
  EXPECT_EQ(evaluate_in_page(R"([texts('dd')[1], new Set(texts('.verdict')).size, texts('#chart .bar')[0],
                                 all('#timeline i.asked').some((bar) => bar.offsetHeight > 100),
                                 all('#timeline i.faults').length > 0, all('[src], [href]').length])"),
            "560.0 MiB\n6\n80.0 MiB\ntrue\ntrue\n0");
}

TEST_F(Page, leads_with_time_and_gives_advice_touches_and_memory) {
  EXPECT_THAT(evaluate_in_page(R"([texts('#headline'), texts('#estimate'), texts('dt').slice(-2),
                                   texts('.advice').filter(Boolean).length === all('tbody tr').length,
                                   all('.touch').length > 0])"),
              testing::MatchesRegex("Transfers took [a-z]+ [0-9]+% of this run's [^\n]*\nEstimate: [^\n]*\n"
                                    "Peak extra, host,Peak extra, device\ntrue\ntrue"));
}

TEST_F(Page, sorts_by_a_heading) {
  EXPECT_EQ(evaluate_in_page(
                R"([['Moved', 7], ['Moved', 7], ['Verdict', 9], ['Verdict', 9]].map(([title, column]) => {
                                  click(title);
                                  const cell = document.querySelector(`td:nth-child(${column})`);
                                  return (cell.querySelector('.verdict') ?? cell).textContent;
                                }))"),
            "80.0 MiB\n1.3 KiB\nneeded\nuploaded unchanged");
}

TEST_F(Page, keeps_names_as_text) {
  const std::string found = evaluate_in_page(
      "[all('img, b').length, texts('#command')[0].split(' ').pop(), texts('td .where')[0].split('+')[0]]");
  EXPECT_EQ(found, std::string("0\n</script><b>\uFFFD%REPORT%\n") + awkward_name);
}

}  // namespace
}  // namespace cli_test
