<testsuites>
  <testsuite name="bot">
    <testcase name="refund"/>
    <testcase name="ship"><failure message="The answer was York."/></testcase>
    <testcase name="open"><error message="The call timed out."/></testcase>
  </testsuite>
</testsuites>
